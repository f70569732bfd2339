//! Accounts for the use of a command that is newer than the table. Only its name is known.

use std::sync::OnceLock;

use prof_abi::NameId;

use super::Bindings;
use super::work::OTHER;
use crate::BACKEND;
use crate::device::Device;
use crate::recording::{Step, Subject, Work};

/// What Vulkan's naming conventions imply about a command.
#[derive(Clone, Copy)]
enum Effect {
    /// Changes state, and does no device work.
    State,
    /// The bound pipelines are no longer known.
    ShaderBinding,
    Work,
    /// Starts a scope in which queries may be illegal, or take several slots.
    Scope,
    /// Executes command buffers without the reset and readback of their queries.
    Submission,
}

#[derive(Clone)]
pub struct UnknownCommand {
    name: String,
    effect: Effect,
    loss_reason: String,
    recorded_name: OnceLock<NameId>,
}

impl UnknownCommand {
    /// Returns `None` for a command that neither records nor submits device work.
    pub fn new(name: &str) -> Option<Self> {
        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let effect = if has_prefix(&["vkCmdBindPipeline", "vkCmdBindShader"]) {
            Effect::ShaderBinding
        } else if has_prefix(&["vkCmdSet", "vkCmdBind", "vkCmdPush"]) {
            Effect::State
        } else if has_prefix(&["vkCmdBegin", "vkCmdNext"]) {
            Effect::Scope
        } else if has_prefix(&["vkCmd"]) {
            Effect::Work
        } else if has_prefix(&["vkQueueSubmit"]) {
            Effect::Submission
        } else {
            return None;
        };
        let loss_reason = format!("{name} is newer than prof's Vulkan registry");
        Some(Self { name: name.into(), effect, loss_reason, recorded_name: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs before the command. `handle` is its command buffer or queue.
    pub fn observe(&'static self, device: &Device, handle: u64) {
        let (recorder, reason) = (device.recorder, self.loss_reason.as_str());
        let name = *self.recorded_name.get_or_init(|| {
            recorder.note(BACKEND, &format!("{reason}: its calls are not recorded"));
            recorder.name(&OTHER, self.name.trim_start_matches("vkCmd"))
        });
        // The loss is counted when the buffer is submitted, once for each execution.
        let untimed_work = Step::Work(Work {
            subject: Subject::Named(name),
            values: [0; 7],
            begin: Err(reason),
            end: Err(reason),
            statistics: None,
        });
        match self.effect {
            Effect::State => {}
            Effect::ShaderBinding => {
                device.with_buffer(handle, |buffer| buffer.draft.bindings = Bindings::default());
            }
            Effect::Work => {
                device.with_buffer(handle, |buffer| buffer.push(untimed_work));
            }
            Effect::Scope => {
                device.with_buffer(handle, |buffer| {
                    buffer.push(untimed_work);
                    buffer.draft.query_restriction = Some(reason);
                });
            }
            Effect::Submission => {
                recorder.lost(BACKEND, &format!("a submission is missing, because {reason}"), 1);
            }
        }
    }
}
