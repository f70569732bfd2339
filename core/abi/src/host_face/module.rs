//! The frozen root module, and the messages that cross it in both directions.
//!
//! abi_stable refuses a library whose module has fewer fields than the host's, so the module has one
//! function and will never get another. Everything else is a topic and a JSON body.

use std::panic::{AssertUnwindSafe, catch_unwind};

use abi_stable::library::{
    __call_root_module_loader, AbiHeaderRef, CheckTypeLayout, LibraryError, RootModule,
    RootModuleResult,
};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_types::VersionStrings;
use abi_stable::std_types::{RResult, RStr, RString};
use abi_stable::{StableAbi, declare_root_module_statics};
use libloading::Library;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Facts, Finding, Info, Launch, Machine, Plugin, Probe, Question, Survey, Variable};

#[doc(hidden)]
pub use abi_stable::library::LibHeader;

/// The value of a plugin's `PROF_PLUGIN_ABI` symbol.
pub const ABI_VERSION: u32 = 1;

type Reply = RResult<RString, RString>;

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ModuleRef)))]
pub struct Module {
    #[sabi(last_prefix_field)]
    answer: extern "C" fn(topic: RStr<'_>, body: RStr<'_>, host: HostLine) -> Reply,
}

impl RootModule for ModuleRef {
    declare_root_module_statics! {ModuleRef}
    const BASE_NAME: &'static str = "prof_plugin";
    const NAME: &'static str = "prof_plugin";
    const VERSION_STRINGS: VersionStrings = VersionStrings::new("1.0.0");
}

/// The way back to the host's [`Facts`], valid for one `answer` call.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct HostLine {
    facts: *const (),
    ask: unsafe extern "C" fn(facts: *const (), question: RStr<'_>) -> Reply,
}

impl Facts for HostLine {
    fn answer(&self, question: &Question) -> Result<serde_json::Value, String> {
        // SAFETY: the host made both fields together, and keeps `facts` alive during its call.
        decode_reply(unsafe { (self.ask)(self.facts, encode(question)?.as_str().into()) })
    }
}

unsafe extern "C" fn ask_host(facts: *const (), question: RStr<'_>) -> Reply {
    // SAFETY: `Remote::call` passed the address of a live `&dyn Facts`.
    let facts = unsafe { *facts.cast::<&dyn Facts>() };
    reply(|| encode(&facts.answer(&decode(&question)?)?))
}

fn encode(value: &impl Serialize) -> Result<String, String> {
    serde_json::to_string(value).map_err(|error| error.to_string())
}

fn decode<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| error.to_string())
}

fn decode_reply<T: DeserializeOwned>(reply: Reply) -> Result<T, String> {
    decode(&reply.into_result()?)
}

fn reply(work: impl FnOnce() -> Result<String, String>) -> Reply {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err("it panicked".into()));
    result.map(RString::from).map_err(RString::from).into()
}

/// A topic that the plugin does not know is answered with `null`.
extern "C" fn answer<P: Plugin + Default>(
    topic: RStr<'_>,
    body: RStr<'_>,
    host: HostLine,
) -> Reply {
    reply(|| {
        let (plugin, machine) = (P::default(), Machine(&host));
        match topic.as_str() {
            "info" => encode(&plugin.info()),
            "arm" => encode(&plugin.arm(&decode(&body)?, machine)?),
            "check" => encode(&plugin.check(machine)),
            "check_counters" => encode(&plugin.check_counters(machine)),
            "survey" => encode(&plugin.survey(machine)),
            "probe" => encode(&plugin.probe(&decode::<String>(&body)?, machine)),
            _ => encode(&()),
        }
    })
}

extern "C" fn root_module<P: Plugin + Default>() -> RootModuleResult {
    __call_root_module_loader(|| Module { answer: answer::<P> }.leak_into_prefix())
}

/// What abi_stable's own attribute would export. That attribute needs abi_stable as a dependency of
/// every plugin.
#[doc(hidden)]
pub const fn header<P: Plugin + Default>() -> LibHeader {
    // SAFETY: the constructor gives a `ModuleRef`.
    unsafe { LibHeader::from_constructor::<ModuleRef>(root_module::<P>, CheckTypeLayout::Yes) }
}

/// Publishes a type that implements [`Plugin`] and [`Default`] as this library's plugin.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        const _: () = {
            #[unsafe(no_mangle)]
            static PROF_PLUGIN_ABI: u32 = $crate::module::ABI_VERSION;

            #[unsafe(no_mangle)]
            static PROF_PLUGIN_MODULE: $crate::module::LibHeader =
                $crate::module::header::<$plugin>();
        };
    };
}

/// The host's handle on a loaded plugin.
#[derive(Clone, Copy)]
pub struct Remote(ModuleRef);

struct NoFacts;

impl Facts for NoFacts {
    fn answer(&self, _: &Question) -> Result<serde_json::Value, String> {
        Err("this topic has no access to the machine".into())
    }
}

impl Remote {
    /// Checks the version and the layout. The error is one line that says what to do.
    pub fn connect(library: &'static Library) -> Result<Self, String> {
        // SAFETY: a library that exports this name defines it with `export_plugin!`, as a `u32`.
        let version = unsafe { library.get::<*const u32>("PROF_PLUGIN_ABI").map(|at| **at) }
            .map_err(|_| "it is not a prof plugin (it has no PROF_PLUGIN_ABI symbol)")?;
        if version != ABI_VERSION {
            return Err(format!(
                "it was built for plugin interface {version} and this prof has {ABI_VERSION}; \
                 rebuild it with prof-abi {ABI_VERSION}"
            ));
        }
        let mismatch = "its root module does not match the interface; rebuild it with prof-abi";
        // SAFETY: `export_plugin!` puts the header under this name, and `upgrade` checks the magic.
        let header = unsafe { library.get::<AbiHeaderRef>("PROF_PLUGIN_MODULE") };
        // Not `RootModule::load_from`: that caches one library for each module type.
        let module: Result<ModuleRef, LibraryError> =
            header.map_err(|_| mismatch)?.upgrade().and_then(|header| header.init_root_module());
        module.map(Self).map_err(|_| mismatch.into())
    }

    fn call<T: DeserializeOwned>(
        self,
        topic: &str,
        body: &impl Serialize,
        facts: &dyn Facts,
    ) -> Result<T, String> {
        let host = HostLine { facts: (&raw const facts).cast(), ask: ask_host };
        decode_reply(self.0.answer()(topic.into(), encode(body)?.as_str().into(), host))
    }

    pub fn info(self) -> Result<Info, String> {
        self.call("info", &(), &NoFacts)
    }

    pub fn arm(self, launch: &Launch, facts: &dyn Facts) -> Result<Vec<Variable>, String> {
        self.call("arm", launch, facts)
    }

    pub fn check(self, facts: &dyn Facts) -> Result<Vec<Finding>, String> {
        self.call("check", &(), facts)
    }

    pub fn check_counters(self, facts: &dyn Facts) -> Result<Option<Vec<Finding>>, String> {
        self.call("check_counters", &(), facts)
    }

    pub fn survey(self, facts: &dyn Facts) -> Result<Survey, String> {
        match self.call("survey", &(), facts)? {
            Some(survey) => Ok(survey),
            None => Ok(Survey { findings: self.check(facts)?, ..Survey::default() }),
        }
    }

    pub fn probe(self, runtime: &str, facts: &dyn Facts) -> Result<Option<Probe>, String> {
        self.call("probe", &runtime, facts)
    }
}
