//! The program's environment.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use prof_abi::{Placement, Variable};

pub type Environment = BTreeMap<OsString, OsString>;

/// Whether a variable concerns GPUs, and its name does not suggest a secret.
pub fn is_gpu_variable(name: &str) -> bool {
    const PREFIXES: [&str; 19] = [
        "AMD_", "CUDA_", "GPU_", "HIP_", "HSA_", "HSAKMT_", "MESA_", "MIOPEN_", "OCL_", "OPENCL_",
        "PAL_", "POCL_", "RADV_", "ROC_", "ROCM_", "ROCP", "ROCR_", "RUSTICL_", "VK_",
    ];
    // Stricter than `is_secret_name`: no runtime's variable has one of these anywhere in its name.
    const SECRETS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSW", "CREDENTIAL", "AUTH"];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        && !SECRETS.iter().any(|word| name.to_uppercase().contains(word))
        && !prof_capture::is_secret_name(name)
}

pub(crate) fn gpu_variables(environment: &Environment) -> BTreeMap<String, String> {
    let text = environment
        .iter()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    text.filter(|(name, _)| is_gpu_variable(name)).collect()
}

pub(crate) fn apply(environment: &mut Environment, Variable { name, value, placement }: Variable) {
    let list = environment.entry(name.into()).or_default();
    let (old, new) = match (&placement, list.to_str()) {
        (Placement::First { separator } | Placement::Last { separator }, Some(entries)) => {
            let kept = entries.split(*separator).filter(|entry| !is_another_build(entry, &value));
            (Vec::from_iter(kept).join(&separator.to_string()).into(), OsString::from(&value))
        }
        _ => (list.clone(), OsString::from(&value)),
    };
    let (first, separator, last) = match placement {
        Placement::First { separator } if !old.is_empty() => (&new, separator, &old),
        Placement::Last { separator } if !old.is_empty() => (&old, separator, &new),
        _ => return *list = new,
    };
    // The value may itself hold the separator, inside quotes.
    if !format!("{separator}{}{separator}", old.display())
        .contains(&format!("{separator}{value}{separator}"))
    {
        *list = [first, &separator.to_string().into(), last]
            .into_iter()
            .map(OsString::as_os_str)
            .collect();
    } else {
        *list = old;
    }
}

/// Under another build of `prof`, two copies of one hook would record everything twice.
fn is_another_build(entry: &str, ours: &str) -> bool {
    let library = |text: &str| {
        let path = text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text);
        let name =
            Path::new(path).file_name().filter(|_| path.ends_with(".so") && !path.contains(' '));
        name.map(ToOwned::to_owned)
    };
    entry != ours && library(entry).is_some_and(|name| Some(name) == library(ours))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_keep_the_users_entries_and_gain_ours_once() {
        let mut environment =
            Environment::from([("A".into(), "theirs".into()), ("EMPTY".into(), "".into())]);
        for _ in 0..2 {
            apply(&mut environment, Variable::prepend("A", "first", ':'));
            apply(&mut environment, Variable::append("A", "last", ':'));
            apply(&mut environment, Variable::append("EMPTY", "\"a b\"", ' '));
        }
        assert_eq!(environment.values().collect::<Vec<_>>(), ["first:theirs:last", "\"a b\""]);
    }

    #[test]
    fn another_builds_hook_gives_way_to_ours() {
        for (old, ours, expected) in [
            ("/old/hook.so:/their.so", "/new/hook.so", "/their.so:/new/hook.so"),
            ("\"/old/hook.so\"", "\"/new/hook.so\"", "\"/new/hook.so\""),
            ("/their/layers", "/new/layers", "/their/layers:/new/layers"),
        ] {
            let mut environment = Environment::from([("A".into(), old.into())]);
            apply(&mut environment, Variable::append("A", ours, ':'));
            assert_eq!(environment.values().next().unwrap(), expected);
        }
    }

    #[test]
    fn only_gpu_variables_are_stored() {
        assert!(is_gpu_variable("ROCR_VISIBLE_DEVICES"));
        let others = ["HOME", "ROCKET_PORT", "GPU_CLOUD_TOKEN", "GPU_api_key", "AMD_PAT"];
        assert!(!others.into_iter().any(is_gpu_variable));
    }
}
