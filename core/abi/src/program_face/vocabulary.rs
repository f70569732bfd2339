//! The kinds and fields that reports understand, whichever backend gives them.

use crate::{Call, Field, Kind, Recorder, StaticText};

/// What a call's time is spent on. The report's advice knows calls only by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Waits for the device.
    Sync,
    Alloc,
    Free,
    /// Loads or compiles code.
    Build,
    /// Asks whether something exists or is supported, so an error status can be an expected answer.
    Probe,
}

impl Role {
    pub const FIELD: Field<'static> = Field::text("role");

    /// The value for [`Self::FIELD`], in a kind that has other fields too.
    #[inline]
    pub fn value(self, recorder: Recorder) -> u64 {
        static TEXTS: [StaticText; 5] = [
            StaticText::new("sync"),
            StaticText::new("alloc"),
            StaticText::new("free"),
            StaticText::new("build"),
            StaticText::new("probe"),
        ];
        recorder.static_text(&TEXTS[self as usize])
    }
}

impl Call {
    /// In place of [`Self::describe`].
    #[inline]
    pub fn give_role(&self, role: Role) {
        static WITH_ROLE: Kind = Kind::new("prof", "call", &[Role::FIELD]);
        self.describe(&WITH_ROLE, &[role.value(self.recorder)]);
    }
}

impl Kind {
    /// For [`Recorder::mark`], with an address, a size in bytes and, if it is known, the text `device`
    /// or `host`. The report's memory figures leave the host's out.
    pub const fn allocations(backend: &'static str) -> Self {
        const FIELDS: &[Field] =
            &[Field::address("address"), Field::number("bytes"), Field::text("memory")];
        Self::new(backend, "alloc", FIELDS)
    }

    /// For [`Recorder::mark`], with the address.
    pub const fn frees(backend: &'static str) -> Self {
        const FIELDS: &[Field] = &[Field::address("address")];
        Self::new(backend, "free", FIELDS)
    }
}
