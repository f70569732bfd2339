//! Calls into a vendor's library by name, for probes.

use libloading::Library;

/// A library that is never unloaded: runtimes leave threads behind.
#[derive(Clone, Copy)]
pub struct VendorLibrary(&'static Library);

impl VendorLibrary {
    /// # Safety
    /// The library's constructors run.
    pub unsafe fn open(path: &str) -> Result<Self, String> {
        // SAFETY: the caller's.
        let library = unsafe { Library::new(path) }.map_err(|error| {
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string)
        })?;
        Ok(Self(Box::leak(Box::new(library))))
    }

    /// # Safety
    /// `F` must be the type of a pointer to the function `name`.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's.
        let function = unsafe { self.0.get::<F>(name) };
        function.map(|function| *function).map_err(|_| format!("it has no function {name}"))
    }
}

/// `vendor_call!(library, name(value => Type, ..) -> Result)` calls a function of a
/// [`VendorLibrary`], and returns early if there is none. Without `-> Result` the function gives a
/// status, and the value is an `Err` that names it unless that is 0.
///
/// It is unsafe: the types must be the function's own.
#[macro_export]
macro_rules! vendor_call {
    ($library:expr, $name:ident($($value:expr => $type:ty),* $(,)?) -> $result:ty) => {
        $library.function::<unsafe extern "C" fn($($type),*) -> $result>(stringify!($name))?($($value),*)
    };
    ($library:expr, $name:ident($($value:expr => $type:ty),* $(,)?)) => {
        match $crate::vendor_call!($library, $name($($value => $type),*) -> i32) {
            0 => Ok(()),
            status => Err(format!("{} gave {status}", stringify!($name))),
        }
    };
}
