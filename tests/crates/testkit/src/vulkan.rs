//! The Vulkan workloads, and the loaders, drivers and layers that they run on.

use std::env::consts::ARCH;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::{Run, built_once, compile_c, repository, runtime};

/// Each with the oldest Vulkan version that can run it.
const SHADERS: [(&str, &str); 6] = [
    ("add.comp", "vulkan1.0"),
    ("bump.comp", "vulkan1.0"),
    ("cover.vert", "vulkan1.0"),
    ("empty.mesh", "vulkan1.2"),
    ("origin.vert", "vulkan1.0"),
    ("white.frag", "vulkan1.0"),
];
const HEADERS: [&str; 2] = ["vk_common.h", "test_layer.h"];

/// `tests/workloads/vulkan/NAME.c`, with the shaders compiled into it.
pub fn workload(name: &str) -> PathBuf {
    compile_workload(name, name, &[])
}

/// The same program as a library, whose `main` can be called.
pub fn library(name: &str) -> PathBuf {
    compile_workload(name, &format!("{name}.so"), &["-shared", "-fPIC"])
}

/// The same program built with `-fsanitize=SANITIZER`.
pub fn sanitized_workload(name: &str, sanitizer: &str) -> PathBuf {
    compile_workload(name, &format!("{name}-{sanitizer}"), &[&format!("-fsanitize={sanitizer}")])
}

fn get_source(name: &str) -> PathBuf {
    repository().join("tests/workloads/vulkan").join(name)
}

/// Returns the directory of `NAME.h` for each of [`SHADERS`].
fn compile_shaders() -> PathBuf {
    built_once("vulkan-shaders", &SHADERS.map(|(name, _)| get_source(name)), |directory| {
        fs::create_dir_all(directory).unwrap();
        for (name, version) in SHADERS {
            let mut glslang = Command::new("glslangValidator");
            glslang.args(["--target-env", version, "--vn", &name.replace('.', "_"), "-o"]);
            glslang.arg(directory.join(format!("{name}.h"))).arg(get_source(name)).run().success();
        }
    })
}

fn compile_workload(name: &str, output_name: &str, flags: &[&str]) -> PathBuf {
    let program = format!("{name}.c");
    let names = [&*program].into_iter().chain(HEADERS).chain(SHADERS.map(|(name, _)| name));
    let sources: Vec<PathBuf> = names.map(get_source).collect();
    built_once(output_name, &sources, |output| {
        let [shaders, headers] =
            [compile_shaders(), runtime("vulkan-headers-1.4.341").join("include")]
                .map(|directory| format!("-I{}", directory.display()));
        compile_c(&sources[0], output, &[flags, &[&shaders, &headers, "-lvulkan"]].concat());
    })
}

/// Makes lavapipe the only driver that `command` sees.
pub fn on_lavapipe(command: &mut Command) -> &mut Command {
    command.env("VK_LOADER_DRIVERS_SELECT", "*lvp*")
}

/// Runs `command` on lavapipe, under `tests/workloads/vulkan/test_layer.c`.
pub fn with_test_layer(command: &mut Command) -> &mut Command {
    let layer = library("test_layer");
    let manifest = json!({"file_format_version": "1.1.2", "layer": {
        "name": "VK_LAYER_TEST", "type": "GLOBAL", "library_path": layer, "api_version": "1.4.0",
        "implementation_version": "1", "description": "test_layer.c",
    }});
    let directory = built_once("test-layer-manifest", &[layer], |directory| {
        fs::create_dir_all(directory).unwrap();
        fs::write(directory.join("layer.json"), manifest.to_string()).unwrap();
    });
    on_lavapipe(command).env("VK_LAYER_PATH", directory).env("VK_INSTANCE_LAYERS", "VK_LAYER_TEST")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// The system's: Vulkan 1.3.239 on Debian 12.
    Old,
    /// conda-forge's Vulkan 1.4.
    New,
}

impl Release {
    fn get_prefix(self) -> PathBuf {
        match self {
            Self::Old => "/usr".into(),
            Self::New => runtime("vulkan-1.4"),
        }
    }

    fn get_library(self, name: &str) -> PathBuf {
        match self {
            Self::Old => format!("/usr/lib/{ARCH}-linux-gnu/{name}").into(),
            Self::New => self.get_prefix().join("lib").join(name),
        }
    }

    /// Returns a directory with only `libvulkan.so`, the name by which vulkaninfo opens the loader.
    fn link_unversioned_loader(self) -> PathBuf {
        let loader = self.get_library("libvulkan.so.1");
        built_once("vulkan-loader", std::slice::from_ref(&loader), |directory| {
            fs::create_dir_all(directory).unwrap();
            std::os::unix::fs::symlink(&loader, directory.join("libvulkan.so")).unwrap();
        })
    }

    /// The installed manifest has a bare library name, which each loader resolves to its own release's.
    fn write_validation_manifest(self) -> PathBuf {
        let manifests = self.get_prefix().join("share/vulkan/explicit_layer.d");
        let original = manifests.join("VkLayer_khronos_validation.json");
        built_once("validation-manifest", std::slice::from_ref(&original), |directory| {
            let name = "libVkLayer_khronos_validation.so";
            let text = fs::read_to_string(&original).unwrap();
            let text = text.replace(name, self.get_library(name).to_str().unwrap());
            fs::create_dir_all(directory).unwrap();
            fs::write(directory.join("layer.json"), text).unwrap();
        })
    }
}

/// A loader and a lavapipe. The validation layer is of the driver's release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stack {
    pub loader: Release,
    pub driver: Release,
}

impl Stack {
    pub const OLD: Self = Self { loader: Release::Old, driver: Release::Old };
    pub const NEW: Self = Self { loader: Release::New, driver: Release::New };
    pub const ALL: [Self; 4] = [
        Self::OLD,
        Self { loader: Release::Old, driver: Release::New },
        Self { loader: Release::New, driver: Release::Old },
        Self::NEW,
    ];

    pub fn select(self, command: &mut Command) -> &mut Command {
        // Preloading overrides a program's RPATH.
        // A C++ program must not load an older libstdc++ than the driver's and its validation layer's.
        let mut libraries = vec![self.loader.get_library("libvulkan.so.1")];
        if self.driver == Release::New {
            libraries.push(self.driver.get_library("libstdc++.so.6"));
        }
        command.env("LD_PRELOAD", std::env::join_paths(libraries).unwrap());
        command.env("LD_LIBRARY_PATH", self.loader.link_unversioned_loader());
        // ncnn bypasses the loader if `VK_DRIVER_FILES` is set.
        if self == Self::OLD {
            return on_lavapipe(command);
        }
        let manifest = format!("share/vulkan/icd.d/lvp_icd.{ARCH}.json");
        command.env("VK_DRIVER_FILES", self.driver.get_prefix().join(manifest))
    }

    pub fn select_with_validation(self, command: &mut Command) -> &mut Command {
        command.env("VK_LAYER_PATH", self.driver.write_validation_manifest());
        self.select(command).env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    }
}
