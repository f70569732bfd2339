//! `prof run` itself, whatever the backend.

mod bad_input;
mod config;
mod credentials;
mod damage;
mod jobs;
mod lifetime;
mod plugins;
mod process;
mod replacing;
mod signals;
mod space;
mod windows;
