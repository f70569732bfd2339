//! Program builds and platforms.

use prof_abi::{Call, Field, Kind, Role};

use crate::api::*;
use crate::{BACKEND, driver};

static BUILDS: Kind = Kind::new(BACKEND, "call", &[Role::FIELD, Field::text("options")]);

macro_rules! builders {
    ($($function:ident),*) => {$(
        impl $function {
            pub fn intercept(self, api: &'static Api, call: &Call) -> <Self as Function>::Result {
                let result = api.forward(self);
                api.guard(|| describe_build(api, call, &driver::string(self.options)));
                result
            }
        }
    )*};
}

builders!(clBuildProgram, clCompileProgram, clLinkProgram);

fn describe_build(api: &Api, call: &Call, options: &str) {
    let options = if options.is_empty() { 0 } else { api.recorder.text(options) };
    call.describe(&BUILDS, &[Role::Build.value(api.recorder), options]);
}

impl clGetPlatformIDs {
    pub fn afterwards(self, api: &'static Api, status: i32) {
        // Without the count, the first entry is the only one known to have been filled.
        let count = driver::accepted(self.num_platforms, 1)
            .first()
            .map_or(1, |&count| count)
            .min(self.num_entries);
        for &platform in driver::accepted(self.platforms, if status == SUCCESS { count } else { 0 })
        {
            driver::claim_library_of(api.recorder, driver::dispatch_table(platform).addr());
        }
    }
}
