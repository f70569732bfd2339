//! Turns the tables of functions into code.

/// The struct of one function's arguments, with `$extra` as one more field.
macro_rules! function {
    (
        [$($extra:ident)?] $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        $(, status $status:ident)? $(, enqueue $queue:ident $event:ident $($waits:ident)?)?
    ) => {
        #[derive(Clone, Copy)]
        pub struct $name { $(pub $extra: usize,)? $(pub $argument: $type),* }

        impl super::Function for $name {
            type Result = $result;
            const NAME: &'static str = stringify!($name);

            #[inline(always)]
            fn get_name_id(&self, recorder: prof_abi::Recorder) -> prof_abi::NameId {
                static NAME: prof_abi::StaticName = prof_abi::StaticName::new(&super::CALLS, stringify!($name));
                recorder.static_name(&NAME)
            }

            #[inline(always)]
            unsafe fn call(self, function: usize) -> $result {
                type Pointer = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the caller promises the function, and `self` its arguments.
                unsafe { std::mem::transmute::<usize, Pointer>(function)($(self.$argument),*) }
            }

            $(fn errcode_ret_mut(&mut self) -> Option<&mut *mut i32> {
                Some(&mut self.$status)
            })?

            #[inline(always)]
            fn run(self, api: &'static super::Api, call: &prof_abi::Call) -> $result {
                self.intercept(api, call)
            }

            #[inline(always)]
            fn finish(self, api: &'static super::Api, result: $result) {
                super::run_post_call(Self::afterwards, self, api, result)
            }
        }

        $(
            impl super::Enqueue for $name {
                fn queue(&self) -> Handle {
                    self.$queue
                }

                fn event_out_mut(&mut self) -> &mut *mut Handle {
                    &mut self.$event
                }

                $(fn wait_list(&self) -> &[Handle] {
                    crate::driver::accepted(self.event_wait_list, self.$waits)
                })?
            }

            impl $name {
                fn intercept(self, api: &'static super::Api, call: &prof_abi::Call) -> $result {
                    crate::hooks::enqueue(self, api, call)
                }

                fn afterwards(self, api: &'static super::Api, _: $result) {
                    crate::hooks::after_enqueue(self, api)
                }
            }
        )?
    };
}

/// The functions of the dispatch table.
macro_rules! functions {
    ($(
        $slot:literal $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        $(, status $status:ident)? $(, enqueue $queue:ident $event:ident $($waits:ident)?)?;
    )*) => {
        $(
            function! {
                [] $name($($argument: $type),*) -> $result
                $(, status $status)? $(, enqueue $queue $event $($waits)?)?
            }

            impl super::Dispatch for $name {
                #[inline(always)]
                fn get_address(&self, table: &[usize; SLOTS]) -> usize {
                    table[Self::SLOT]
                }
            }

            impl $name {
                pub const SLOT: usize = $slot;

                /// One copy for all routes, so that their hooks are only a jump.
                #[inline(never)]
                #[allow(clippy::too_many_arguments)]
                extern "C-unwind" fn traced($($argument: $type,)* api: &'static super::Api) -> $result {
                    super::trace(api, Self { $($argument),* })
                }

                extern "C-unwind" fn hook<const ROUTE: usize>($($argument: $type),*) -> $result {
                    Self::traced($($argument,)* super::route::api(ROUTE))
                }
            }
        )*

        use super::Plain;

        pub(super) const TABLE_FUNCTION_NAMES: &[&str] = &[$(stringify!($name)),*];

        /// The hooks that forward to the table of route `ROUTE`; 0 for slots that have none.
        pub(super) fn hooks<const ROUTE: usize>() -> [usize; SLOTS] {
            let mut table = [0; SLOTS];
            $(table[$slot] = $name::hook::<ROUTE> as *const () as usize;)*
            table
        }
    };
}

/// The functions that programs look up by name. Each struct's `address` is the driver's function.
macro_rules! extension_functions {
    ($(
        $name:ident($($argument:ident: $type:ty),*) -> $result:ty
        $(, status $status:ident)? $(, enqueue $queue:ident $event:ident $($waits:ident)?)?;
    )*) => {
        $(
            function! {
                [address] $name($($argument: $type),*) -> $result
                $(, status $status)? $(, enqueue $queue $event $($waits)?)?
            }

            impl super::Dispatch for $name {
                #[inline(always)]
                fn get_address(&self, _: &[usize; super::SLOTS]) -> usize {
                    self.address
                }
            }
        )*

        use super::Plain;

        pub(super) fn find_handler(name: &str) -> Option<super::thunk::Handler> {
            match name {
                $(stringify!($name) => Some(|binding, words| {
                    let &[$($argument,)* ..] = words;
                    let arguments = $name { address: binding.address, $($argument: $argument as $type),* };
                    super::Outcome::into_word(super::trace(binding.api, arguments))
                }),)*
                _ => None,
            }
        }
    };
}
