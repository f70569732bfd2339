//! Lays settings over one another: profiles, a file, a job, the flags.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use prof_spool::Span;

use super::{Amount, Choice, Format, Pattern, Percent, RankSet, Settings, Time};

/// Defines [`Settings`], with the methods that must visit every field.
macro_rules! settings {
    ($($(#[$attribute:meta])* pub $name:ident: $kind:ty,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[cfg_attr(test, derive(schemars::JsonSchema))]
        pub struct Settings {
            $($(#[$attribute])* pub $name: $kind,)*
        }

        impl Settings {
            pub(crate) fn apply(&mut self, Layer { settings, keys }: &Layer) {
                $(if settings.$name != <$kind>::default() || keys.contains(stringify!($name)) {
                    self.$name.take_in(settings.$name.clone());
                })*
            }

            pub(crate) fn change_paths(&mut self, change: &dyn Fn(&std::path::Path) -> PathBuf) {
                $(self.$name.change_paths(change);)*
            }
        }
    };
}
pub(super) use settings;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layer {
    pub settings: Settings,
    /// The keys that a file gives. With them, `quiet = false` can undo `quiet = true`.
    pub keys: BTreeSet<String>,
}

/// How a setting of this type is layered. Most replace what is below them.
pub(super) trait Setting: Sized {
    fn take_in(&mut self, above: Self) {
        *self = above;
    }

    fn change_paths(&mut self, _change: &dyn Fn(&Path) -> PathBuf) {}
}

impl Setting for bool {}
impl Setting for Option<u16> {}
impl Setting for Option<NonZeroU16> {}
impl Setting for Option<NonZeroU32> {}
impl Setting for Option<Amount> {}
impl Setting for Option<Pattern> {}
impl Setting for Option<Percent> {}
impl Setting for Option<RankSet> {}
impl Setting for Option<Time> {}
impl Setting for Vec<Format> {}
impl Setting for Vec<OsString> {}
impl Setting for Vec<Span> {}
impl Setting for Vec<String> {}

impl Setting for Option<PathBuf> {
    fn change_paths(&mut self, change: &dyn Fn(&Path) -> PathBuf) {
        *self = self.as_deref().map(change);
    }
}

impl Setting for Vec<PathBuf> {
    fn take_in(&mut self, above: Self) {
        self.extend(above);
    }

    fn change_paths(&mut self, change: &dyn Fn(&Path) -> PathBuf) {
        self.iter_mut().for_each(|path| *path = change(path));
    }
}

impl Setting for Vec<Choice> {
    fn take_in(&mut self, above: Self) {
        self.extend(above);
    }
}

impl Setting for Vec<(String, String)> {
    fn take_in(&mut self, above: Self) {
        self.extend(above);
    }
}
