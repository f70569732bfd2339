//! `prof doctor` and `prof explain`.

mod amd_setups;
mod bisect;
mod bundle;
mod counters;
mod explain;
mod kpack;
mod libraries;
mod machines;
mod opencl;
mod support;
mod variables;
mod vulkan;
mod wrappers;
