//! The hook that records every known command. It sees arguments only as words.

use prof_abi::{Kind, Recorder, StaticName};

use crate::BACKEND;
use crate::device::Device;
use crate::layer::{self, Owner};
use crate::observe::{self, Observer};

static CALLS: Kind = Kind::new(BACKEND, "call", &[]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommandClass {
    /// Takes an instance or a physical device.
    Instance,
    /// Takes a device, a queue or a command buffer.
    Device,
    /// Takes a command buffer, and the registry says that it does device work.
    Action,
}

pub struct Command {
    pub class: CommandClass,
    pub name: &'static str,
    /// The command that this one is an alias of, or its own name.
    pub canonical_name: &'static str,
    pub hook: fn() -> usize,
    recorded_as: StaticName,
}

macro_rules! commands {
    ($($index:literal $class:ident $name:ident = $canonical_name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        /// Sorted by name.
        pub static COMMANDS: [super::Command; [$($index),*].len()] = [$(super::Command {
            class: super::CommandClass::$class,
            name: stringify!($name),
            canonical_name: stringify!($canonical_name),
            recorded_as: prof_abi::StaticName::new(&super::CALLS, stringify!($name)),
            hook: || {
                extern "system" fn hook($($argument: $type),*) -> $result {
                    let words = [$(super::Word::word($argument)),*];
                    let call = super::Hooked::enter($index, &words);
                    // SAFETY: the table holds the next layer's function for this command.
                    let next = unsafe { std::mem::transmute::<usize, extern "system" fn($($type),*) -> $result>(call.entry.next) };
                    let result = next($($argument),*);
                    call.leave(super::Word::status(result), &words);
                    result
                }
                hook as *const () as usize
            },
        }),*];
    };
}

#[rustfmt::skip]
mod generated;
pub mod structures;
pub use generated::{COMMANDS, DEVICE_STRUCTURE_SIZES};

pub fn find(name: &str) -> Option<usize> {
    COMMANDS.binary_search_by_key(&name, |command| command.name).ok()
}

trait Word: Copy {
    fn word(self) -> u64 {
        0
    }

    fn status(self) -> i32 {
        0
    }
}

macro_rules! integer_words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            fn word(self) -> u64 {
                self.into()
            }
        }
    )*};
}

integer_words!(u16, u32, u64);
impl Word for f32 {}
impl Word for () {}

/// Only a `VkResult` has this type.
impl Word for i32 {
    fn status(self) -> i32 {
        self
    }
}

/// What one instance or device does for one command.
#[derive(Clone, Copy)]
pub struct Entry {
    /// 0 if only the instance has the function, or nothing has.
    pub next: usize,
    observer: Observer,
}

impl Entry {
    pub fn new(command: &Command, next: usize) -> Self {
        Self { next, observer: observe::observer(command) }
    }
}

/// The arguments of a valid call, for the time of that call.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub command: usize,
    pub words: &'a [u64],
}

impl<'a> Arguments<'a> {
    /// The argument at `at`, which must be a pointer to one `T`.
    pub fn pointee<T>(self, at: usize) -> &'a T {
        // SAFETY: observers name the type that the specification gives the argument.
        unsafe { &*(self.words[at] as *const T) }
    }

    /// The argument at `at`, which must be an array of as many `T` as the one at `count` says.
    pub fn array<T>(self, count: usize, at: usize) -> &'a [T] {
        // SAFETY: as above.
        unsafe { crate::items(self.words[at] as *const T, self.words[count] as u32) }
    }
}

struct Hooked {
    recorder: Recorder,
    command: usize,
    entry: Entry,
    /// Only for observed commands, none of which destroys it.
    device: Option<&'static Device>,
    call: prof_abi::Call,
}

impl Hooked {
    #[inline(never)]
    fn enter(command: usize, words: &[u64]) -> Self {
        let context = layer::context_of(words[0]);
        let (recorder, mut entry) = (context.recorder, context.entries[command]);
        if entry.next == 0 {
            entry.next = context.get_shared_function(command);
        }
        let device = match &context.owner {
            Owner::Device(device) if entry.observer.is_some() => Some(device),
            _ => None,
        };
        if let (Some(device), Some(before)) = (device, entry.observer.before) {
            recorder.guard(BACKEND, || before(device, Arguments { command, words }));
        }
        let call = recorder.enter(recorder.static_name(&COMMANDS[command].recorded_as));
        Self { recorder, command, entry, device, call }
    }

    #[inline(never)]
    fn leave(self, status: i32, words: &[u64]) {
        let Self { recorder, command, entry, device, call } = self;
        if let Some(role) = entry.observer.role {
            call.give_role(role);
        }
        leave(recorder, call, status);
        if let (Some(device), Some(after), 0..) = (device, entry.observer.after, status) {
            recorder.guard(BACKEND, || after(device, Arguments { command, words }));
        }
    }
}

/// Positive results, such as `VK_NOT_READY`, are not failures.
#[inline]
pub fn leave(recorder: Recorder, call: prof_abi::Call, status: i32) {
    call.leave(status);
    if status != 0 {
        name_status(recorder, status);
    }
}

#[cold]
pub fn name_status(recorder: Recorder, status: i32) {
    thread_local! {
        /// A program may poll for the same result millions of times.
        static LAST_NAMED: std::cell::Cell<i32> = const { std::cell::Cell::new(0) };
    }
    if LAST_NAMED.replace(status) != status {
        recorder.name_status(
            BACKEND,
            status,
            &format!("VK_{:?}", ash::vk::Result::from_raw(status)),
            status < 0,
        );
    }
}

/// For the one command that has no dispatchable argument.
pub static CREATE_INSTANCE: StaticName = StaticName::new(&CALLS, "vkCreateInstance");
