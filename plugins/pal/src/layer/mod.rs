//! The layer's place in the loader's chain, and what it keeps for each instance and device.

mod additions;
mod chain;
mod create;
mod pre_instance;
mod unknown;

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

pub use additions::Additions;
use ash::vk::{self, Handle};
pub use pre_instance::ENUMERATE_LAYERS_SYMBOL;
use prof_abi::Recorder;

use crate::api::{self, COMMANDS, CommandClass, Entry};
use crate::device::Device;
use crate::lock;

/// `vkGetInstanceProcAddr` or `vkGetDeviceProcAddr`.
type Lookup = unsafe extern "system" fn(handle: u64, name: *const c_char) -> usize;

pub struct Instance {
    vk: ash::Instance,
    /// Whether device extensions that need Vulkan 1.1 or its queries may be enabled.
    has_properties2: bool,
}

#[allow(clippy::large_enum_variant)]
pub enum Owner {
    Instance(Instance),
    Device(Device),
}

pub struct Context {
    pub recorder: Recorder,
    /// One for each of [`COMMANDS`].
    pub entries: Vec<Entry>,
    pub owner: Owner,
    next_lookup: Lookup,
    /// For each of [`COMMANDS`], the result of the first lookup through the instance. Devices share it,
    /// because the loader finds their debug-utils commands that way.
    instance_functions: Arc<[OnceLock<usize>]>,
    unknown_functions: unknown::NextFunctions,
}

/// A list that only grows and is read without a lock. A place with key 0 is free.
struct Place {
    key: AtomicUsize,
    context: AtomicPtr<Context>,
    next: OnceLock<&'static Place>,
}

static FIRST: OnceLock<&'static Place> = OnceLock::new();
/// Held to add or remove a context, and by the watcher, whose use of one no program synchronises.
static CHANGES: Mutex<()> = Mutex::new(());

fn places() -> impl Iterator<Item = &'static Place> {
    std::iter::successors(FIRST.get().copied(), |place| place.next.get().copied())
}

/// An instance shares it with its physical devices, and a device with its queues and command buffers.
#[inline]
fn key(handle: u64) -> usize {
    // SAFETY: every dispatchable object begins with the loader's table pointer.
    unsafe { *(handle as *const usize) }
}

#[inline]
fn find(handle: u64) -> Option<&'static Context> {
    let key = key(handle);
    let place = places().find(|place| place.key.load(Ordering::Acquire) == key)?;
    // SAFETY: it is freed only when the program destroys its object, and may then not be using it.
    unsafe { place.context.load(Ordering::Relaxed).as_ref() }
}

#[inline]
pub fn context_of(handle: u64) -> &'static Context {
    find(handle).expect("hooks are only handed out for objects that were made through this layer")
}

pub fn device_of(handle: u64) -> &'static Device {
    match &context_of(handle).owner {
        Owner::Device(device) => device,
        Owner::Instance(_) => unreachable!("a device's command was called on an instance"),
    }
}

pub fn each_device(mut visit: impl FnMut(&Device)) {
    let Some(_changes) = prof_abi::lock_patiently(&CHANGES) else { return };
    // SAFETY: none is freed while the lock is held.
    let context = |place: &Place| unsafe { place.context.load(Ordering::Relaxed).as_ref() };
    for context in places().filter_map(context) {
        if let Owner::Device(device) = &context.owner {
            visit(device);
        }
    }
}

/// `parent` is a device's instance. Nothing is looked up in an instance here: each name that the loader
/// does not know would take a slot in its fixed-size table, which the application needs.
fn register(
    recorder: Recorder,
    handle: u64,
    next_lookup: Lookup,
    owner: Owner,
    parent: Option<&Context>,
) {
    let is_device = matches!(owner, Owner::Device(_));
    let entries = COMMANDS.iter().map(|command| {
        let replacement = create::replacement(command.canonical_name);
        let next = match (is_device, command.class) {
            (false, CommandClass::Instance) => replacement.unwrap_or(0),
            (false, _) | (true, CommandClass::Instance) => 0,
            (true, _) => match next_function(next_lookup, handle, command.name) {
                0 => 0,
                next => replacement.unwrap_or(next),
            },
        };
        Entry::new(command, next)
    });
    let context = Box::new(Context {
        recorder,
        entries: entries.collect(),
        owner,
        next_lookup,
        instance_functions: parent.map_or_else(
            || COMMANDS.iter().map(|_| OnceLock::new()).collect(),
            |parent| parent.instance_functions.clone(),
        ),
        unknown_functions: unknown::NextFunctions::default(),
    });
    let _changes = lock(&CHANGES);
    let place =
        places().find(|place| place.key.load(Ordering::Relaxed) == 0).unwrap_or_else(|| {
            let new = || {
                &*Box::leak(Box::new(Place {
                    key: 0.into(),
                    context: AtomicPtr::default(),
                    next: OnceLock::new(),
                }))
            };
            places().last().map_or(&FIRST, |last| &last.next).get_or_init(new)
        });
    place.context.store(Box::into_raw(context), Ordering::Relaxed);
    place.key.store(key(handle), Ordering::Release);
}

fn unregister(handle: u64) -> Option<Box<Context>> {
    let _changes = lock(&CHANGES);
    let place = places().find(|place| place.key.load(Ordering::Relaxed) == key(handle))?;
    place.key.store(0, Ordering::Relaxed);
    // SAFETY: `register` made it, and nothing else can reach it now.
    Some(unsafe { Box::from_raw(place.context.swap(std::ptr::null_mut(), Ordering::Relaxed)) })
}

fn next_function(lookup: Lookup, handle: u64, name: &str) -> usize {
    let name = [name.as_bytes(), b"\0"].concat();
    // SAFETY: the name ends in NUL, and the handle belongs to the chain that `lookup` came from.
    unsafe { lookup(handle, name.as_ptr().cast()) }
}

unsafe extern "system" fn get_instance_function(handle: u64, name: *const c_char) -> usize {
    // SAFETY: the loader passes a C string, and an instance or null.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"vkGetInstanceProcAddr" => get_instance_function as *const () as usize,
            b"vkCreateInstance" => create::instance as *const () as usize,
            _ => get_function(handle, name),
        }
    }
}

/// For an instance or a device. It makes exactly one lookup in the next layer, with the same name.
unsafe extern "system" fn get_function(handle: u64, name: *const c_char) -> usize {
    // SAFETY: the loader passes a C string.
    let text = unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default();
    if text == "vkGetDeviceProcAddr" {
        return get_function as *const () as usize;
    }
    let Some(context) = (handle != 0).then(|| find(handle)).flatten() else { return 0 };
    // SAFETY: the same arguments, for the next layer.
    let next = unsafe { (context.next_lookup)(handle, name) };
    match (&context.owner, api::find(text)) {
        _ if next == 0 => 0,
        (Owner::Instance(_), Some(command)) => {
            context.instance_functions[command].get_or_init(|| next);
            (COMMANDS[command].hook)()
        }
        (Owner::Instance(_), None) => next,
        (Owner::Device(device), _) if device.additions.hide(text) => 0,
        (Owner::Device(_), Some(command)) if COMMANDS[command].class == CommandClass::Instance => {
            next
        }
        (Owner::Device(_), Some(command)) => (COMMANDS[command].hook)(),
        (Owner::Device(device), None) => unknown::wrap_function(device, text, next),
    }
}

#[repr(C)]
struct Negotiation {
    structure_type: u32,
    next: *mut c_void,
    version: u32,
    instance_lookup: Option<Lookup>,
    device_lookup: Option<Lookup>,
    physical_device_lookup: Option<Lookup>,
}

/// With no run active it declines, and the loader leaves the layer out.
#[unsafe(no_mangle)]
extern "system" fn vkNegotiateLoaderLayerInterfaceVersion(terms: &mut Negotiation) -> vk::Result {
    if terms.version < 2 || Recorder::open().is_none() {
        return vk::Result::ERROR_INITIALIZATION_FAILED;
    }
    terms.version = 2;
    terms.instance_lookup = Some(get_instance_function);
    terms.device_lookup = Some(get_function);
    terms.physical_device_lookup = None;
    vk::Result::SUCCESS
}

impl Context {
    pub fn get_shared_function(&self, command: usize) -> usize {
        self.instance_functions[command].get().copied().unwrap_or(0)
    }

    fn instance(&self) -> Option<&Instance> {
        if let Owner::Instance(instance) = &self.owner { Some(instance) } else { None }
    }
}

impl Instance {
    fn handle(&self) -> u64 {
        self.vk.handle().as_raw()
    }
}
