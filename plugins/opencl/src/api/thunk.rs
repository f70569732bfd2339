//! The function pointers that the program gets in place of a driver's extension functions.
//!
//! Every OpenCL parameter and result is an integer or a pointer, which 64-bit calling conventions pass in one
//! register or stack slot each, with the caller cleaning up. So a function of `WORD_COUNT` words can stand in
//! for any of them, whatever its revision: the surplus words are read from the caller's frame and ignored.

use std::sync::OnceLock;

use prof_abi::{Call, NameId, Recorder};

use super::extensions::find_handler;
use super::generated::TABLE_FUNCTION_NAMES;
use super::{Api, CALLS, Dispatch, Function, Outcome, SLOTS, SUCCESS, trace};
use crate::BACKEND;

/// The longest known parameter list has 17.
const WORD_COUNT: usize = 20;

pub type Handler = fn(&'static Binding, &[usize; WORD_COUNT]) -> usize;

/// What one thunk stands for.
pub struct Binding {
    pub api: &'static Api,
    pub address: usize,
    name: String,
    name_id: NameId,
    handler: Handler,
}

static BINDINGS: [OnceLock<Binding>; 256] = [const { OnceLock::new() }; 256];

macro_rules! thunks {
    ($($word:ident)*) => {
        extern "C-unwind" fn thunk<const HIGH: usize, const LOW: usize>($($word: usize),*) -> usize {
            // SAFETY: a thunk is handed out only after its binding is set.
            let binding = unsafe { BINDINGS[HIGH * 16 + LOW].get().unwrap_unchecked() };
            (binding.handler)(binding, &[$($word),*])
        }

        /// # Safety
        /// `words` must begin with valid arguments for the function at `address`.
        unsafe fn call_with_words(address: usize, [$($word),*]: [usize; WORD_COUNT]) -> usize {
            type Pointer = unsafe extern "C-unwind" fn($($word: usize),*) -> usize;
            // SAFETY: the caller's promise, and see the module's comment.
            unsafe { std::mem::transmute::<usize, Pointer>(address)($($word),*) }
        }
    };
}

thunks!(w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17 w18 w19);

fn get_thunk_address(index: usize) -> usize {
    macro_rules! table {
        ($($digit:literal)*) => {{
            fn get_row<const HIGH: usize>() -> [usize; 16] {
                [$(thunk::<HIGH, $digit> as *const () as usize),*]
            }
            [$(get_row::<$digit>),*]
        }};
    }
    table!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)[index / 16]()[index % 16]
}

/// Returns the thunk for the function `name` at `address`, or `None` if the program is to call it directly.
pub fn bind_extension(api: &'static Api, name: &str, address: usize) -> Option<usize> {
    // For these, loaders return their own entry points, which go through the dispatch table.
    if TABLE_FUNCTION_NAMES.contains(&name) {
        return None;
    }
    let handler = find_handler(name).or_else(|| OpaqueCall::find_handler(name))?;
    let name_id = api.recorder.name(&CALLS, name);
    let index = BINDINGS.iter().position(|slot| {
        let bound =
            slot.get_or_init(|| Binding { api, address, name: name.into(), name_id, handler });
        std::ptr::eq(bound.api, api) && bound.address == address && bound.name == name
    });
    if index.is_none() {
        let limit = BINDINGS.len();
        let reason =
            format!("over {limit} extension functions were looked up; the rest are not recorded");
        api.recorder.lost(BACKEND, &reason, 1);
    }
    index.map(get_thunk_address)
}

/// A call of an extension function whose parameters are unknown, or differ between revisions.
#[derive(Clone, Copy)]
pub struct OpaqueCall {
    binding: &'static Binding,
    words: [usize; WORD_COUNT],
}

impl OpaqueCall {
    /// Only the functions that bear on device work are recorded.
    fn find_handler(name: &str) -> Option<Handler> {
        let prefixes = ["clEnqueue", "clCommand", "clUpdateMutableCommands"];
        let handler: Handler = |binding, &words| trace(binding.api, Self { binding, words }).0;
        prefixes.iter().any(|prefix| name.starts_with(prefix)).then_some(handler)
    }

    pub fn name(&self) -> &'static str {
        &self.binding.name
    }

    pub fn first_argument(&self) -> usize {
        self.words[0]
    }
}

/// A status, or an address if the function maps memory.
#[derive(Clone, Copy)]
pub struct OpaqueResult(usize);

impl Outcome for OpaqueResult {
    fn status(self) -> Option<i32> {
        let status = self.0 as i32;
        Some(if (-9999..0).contains(&status) { status } else { SUCCESS })
    }

    fn into_word(self) -> usize {
        self.0
    }
}

impl Dispatch for OpaqueCall {
    fn get_address(&self, _: &[usize; SLOTS]) -> usize {
        self.binding.address
    }
}

impl Function for OpaqueCall {
    type Result = OpaqueResult;
    const NAME: &'static str = "";

    fn get_name_id(&self, _: Recorder) -> NameId {
        self.binding.name_id
    }

    unsafe fn call(self, function: usize) -> OpaqueResult {
        // SAFETY: the caller promises the function, and the words are the program's arguments.
        OpaqueResult(unsafe { call_with_words(function, self.words) })
    }

    fn run(self, api: &'static Api, call: &Call) -> OpaqueResult {
        self.intercept(api, call)
    }

    fn finish(self, _: &'static Api, _: OpaqueResult) {}
}
