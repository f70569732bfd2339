//! What the layer notes before and after the commands that matter to it.

mod buffers;
mod objects;
mod passes;
mod pipelines;
mod queues;
mod unknown;
mod work;

pub use objects::Objects;
pub use pipelines::{Bindings, Pipelines};
use prof_abi::Role;
pub use queues::FRAME_END;
pub use unknown::UnknownCommand;
pub use work::KERNEL;

use crate::api::{Arguments, Command};
use crate::device::Device;

type Observe = fn(&Device, Arguments);

#[derive(Clone, Copy, Default)]
pub struct Observer {
    pub before: Option<Observe>,
    /// Only after success.
    pub after: Option<Observe>,
    pub role: Option<Role>,
}

impl Observer {
    #[inline]
    pub fn is_some(&self) -> bool {
        self.before.is_some() || self.after.is_some()
    }

    fn before(before: Observe) -> Self {
        Self { before: Some(before), ..Self::default() }
    }

    fn after(after: Observe) -> Self {
        Self { after: Some(after), ..Self::default() }
    }

    fn around(before: Observe, after: Observe) -> Self {
        Self { before: Some(before), after: Some(after), role: None }
    }

    fn as_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }
}

pub fn observer(command: &Command) -> Observer {
    let groups = [
        buffers::observer,
        objects::observer,
        passes::observer,
        pipelines::observer,
        queues::observer,
    ];
    let by_name = groups.into_iter().find_map(|group| group(command.canonical_name));
    by_name.or_else(|| work::observer(command)).unwrap_or_default()
}

/// Device work begins with these fields, which are known only when it is submitted.
macro_rules! work_kind {
    ($category:literal $(, $field:expr)*) => {
        prof_abi::Kind::new(
            crate::BACKEND,
            $category,
            &[prof_abi::Field::number("frame"), prof_abi::Field::number("command_buffer"), prof_abi::Field::number("nested") $(, $field)*],
        )
    };
}
use work_kind;

/// lavapipe has neither of these waits.
#[test]
fn waits_for_a_present_have_the_sync_role() {
    for name in ["vkWaitForPresentKHR", "vkWaitForPresent2KHR"] {
        let observer = observer(&crate::api::COMMANDS[crate::api::find(name).unwrap()]);
        assert!(matches!(observer.role, Some(Role::Sync)) && observer.after.is_some(), "{name}");
    }
}
