//! `prof` as one file, far from its source.

mod generated;
mod installed;
mod places;
