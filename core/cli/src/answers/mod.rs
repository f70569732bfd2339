//! What the commands that read captures share.

pub mod input;
pub mod output;
pub mod page;
pub mod progress;
pub mod text;
