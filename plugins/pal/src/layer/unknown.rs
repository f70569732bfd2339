//! Hooks for commands that are newer than the table. Their signatures are unknown, so a thunk reports
//! the call and then jumps to the next layer with the argument registers and the stack unchanged.

use std::sync::OnceLock;

use prof_abi::IgnoreRaces;

use super::{Context, Owner, context_of, next_function};
use crate::BACKEND;
use crate::device::Device;
use crate::observe::UnknownCommand;

const THUNK_COUNT: usize = 256;

/// The command of each thunk that is in use.
static THUNK_COMMANDS: [OnceLock<UnknownCommand>; THUNK_COUNT] = [const { OnceLock::new() }; _];

/// For each thunk, the next layer's function on one device.
pub struct NextFunctions(Box<[OnceLock<usize>; THUNK_COUNT]>);

impl Default for NextFunctions {
    fn default() -> Self {
        Self(Box::new([const { OnceLock::new() }; _]))
    }
}

/// Returns the function that the application gets for `name`, in place of `next`.
pub fn wrap_function(device: &Device, name: &str, next: usize) -> usize {
    let _ignore_races = IgnoreRaces::begin();
    let Some(command) = UnknownCommand::new(name) else { return next };
    let index =
        THUNK_COMMANDS.iter().position(|slot| slot.get_or_init(|| command.clone()).name() == name);
    index.and_then(get_thunk).unwrap_or_else(|| {
        let note = format!("{name} is newer than prof and has no hook: its uses are not counted");
        device.recorder.note(BACKEND, &note);
        next
    })
}

/// Returns the function that thunk `index` jumps to. `handle` is the command's first argument.
#[cfg_attr(not(all(target_arch = "x86_64", unix)), expect(dead_code))]
extern "C" fn enter_command(handle: u64, index: usize) -> usize {
    let _ignore_races = IgnoreRaces::begin();
    let Context { owner, next_lookup, unknown_functions, .. } = context_of(handle);
    let (Owner::Device(device), Some(command)) = (owner, THUNK_COMMANDS[index].get()) else {
        unreachable!("thunk {index} is only returned for a command of a device")
    };
    device.recorder.guard(BACKEND, || command.observe(device, handle));
    *unknown_functions.0[index]
        .get_or_init(|| next_function(*next_lookup, device.raw_handle(), command.name()))
}

#[cfg(all(target_arch = "x86_64", unix))]
fn get_thunk(index: usize) -> Option<usize> {
    #[unsafe(naked)]
    unsafe extern "C" fn thunk<const ROW: usize, const COLUMN: usize>() {
        std::arch::naked_asm!(
            "mov r11d, {index}",
            "jmp {forward_call}",
            index = const ROW * 16 + COLUMN,
            forward_call = sym forward_call,
        )
    }

    /// Saves System V's argument registers around `enter_command`. `r11` holds the thunk's index.
    #[unsafe(naked)]
    unsafe extern "C" fn forward_call() {
        std::arch::naked_asm!(
            ".irp register, rdi, rsi, rdx, rcx, r8, r9",
            r"push \register",
            ".endr",
            // 8 vector registers, and 8 bytes that align the stack.
            "sub rsp, 136",
            ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
            r"movups [rsp + 16 * \number], xmm\number",
            ".endr",
            "mov rsi, r11",
            "call {enter_command}",
            ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
            r"movups xmm\number, [rsp + 16 * \number]",
            ".endr",
            "add rsp, 136",
            ".irp register, r9, r8, rcx, rdx, rsi, rdi",
            r"pop \register",
            ".endr",
            "jmp rax",
            enter_command = sym enter_command,
        )
    }

    macro_rules! thunk_table {
        ($($number:literal)*) => { thunk_table!(@rows [$($number)*] $($number)*) };
        (@rows $columns:tt $($row:literal)*) => { [$(thunk_table!(@row $row $columns)),*] };
        (@row $row:literal [$($column:literal)*]) => { [$(thunk::<$row, $column>),*] };
    }
    static THUNKS: [[unsafe extern "C" fn(); 16]; THUNK_COUNT / 16] =
        thunk_table!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    Some(THUNKS.as_flattened()[index] as usize)
}

#[cfg(not(all(target_arch = "x86_64", unix)))]
fn get_thunk(_index: usize) -> Option<usize> {
    None
}
