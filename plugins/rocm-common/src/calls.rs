//! What is recorded of a call beside its times: what it is for, and the memory it allocates or frees.

use prof_abi::{Call, NameId, Recorder, Role, StaticText};

use crate::Kinds;

/// One function of an API, ready to be recorded.
pub struct TracedCall {
    pub name: NameId,
    pub role: Option<Role>,
    /// The name of its `alloc` or `free` instants.
    instant: Option<NameId>,
}

impl TracedCall {
    pub fn new(recorder: Recorder, kinds: &'static Kinds, name: &str, role: Option<Role>) -> Self {
        let instant = match role {
            Some(Role::Alloc) => Some(recorder.name(&kinds.alloc, name)),
            Some(Role::Free) => Some(recorder.name(&kinds.free, name)),
            _ => None,
        };
        Self { name: recorder.name(&kinds.call, name), role, instant }
    }

    #[inline]
    pub fn enter(&self, recorder: Recorder) -> Call {
        let call = recorder.enter(self.name);
        if let Some(role) = self.role {
            call.give_role(role);
        }
        call
    }

    pub fn allocated(&self, recorder: Recorder, address: u64, bytes: u64, is_on_host: bool) {
        if let Some(name) = self.instant.filter(|_| address != 0) {
            static MEMORY: [StaticText; 2] = [StaticText::new("device"), StaticText::new("host")];
            let memory = recorder.static_text(&MEMORY[usize::from(is_on_host)]);
            recorder.mark(name, &[address, bytes, memory]);
        }
    }

    pub fn freed(&self, recorder: Recorder, address: u64) {
        if let Some(name) = self.instant.filter(|_| address != 0) {
            recorder.mark(name, &[address]);
        }
    }
}
