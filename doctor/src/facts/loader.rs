//! Finds libraries as glibc's dynamic loader does.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::binary::{Binary, MOST_NAMES, is_damage};
use super::{Query, System, folder};

/// A file in a process.
#[derive(Clone, Debug)]
pub struct Object {
    /// The name by which it was asked for.
    pub name: String,
    pub path: String,
    pub binary: Arc<Binary>,
    /// The index of the object that brought it in.
    pub parent: Option<usize>,
}

/// The files of a process, in the order of loading. The first is the program, and has an empty
/// path if none is known.
#[derive(Clone, Debug)]
pub struct Image {
    pub objects: Vec<Object>,
    /// The names that were not found, each with the index of the object that needs it.
    pub missing: Vec<(String, usize)>,
}

impl Image {
    pub fn get(&self, name: &str) -> Option<&Object> {
        let named = |object: &&Object| {
            object.name == name
                || object.path == name
                || object.binary.soname.as_deref() == Some(name)
        };
        self.objects.iter().find(named)
    }

    pub fn architecture(&self) -> &str {
        &self.objects[0].binary.architecture
    }
}

impl System {
    /// The program alone, before any library is loaded.
    fn bare_image(&self) -> &Image {
        self.bare_image.get_or_init(|| {
            let program = self.program().and_then(|program| self.real_path(&program.executable));
            let known = program.and_then(|path| Some((self.binary(&path).ok()?, path)));
            let native =
                Binary { architecture: std::env::consts::ARCH.into(), ..Binary::default() };
            let (binary, path) = known.unwrap_or((native.into(), String::new()));
            let objects = vec![Object { name: path.clone(), path, binary, parent: None }];
            Image { objects, missing: Vec::new() }
        })
    }

    /// The process as it is when `main` begins.
    pub(crate) fn started_image(&self) -> &Image {
        self.started_image.get_or_init(|| {
            let mut image = self.bare_image().clone();
            let program = image.objects[0].binary.clone();
            for name in program.interpreter.iter().chain(&self.preloads()) {
                // A preload that is missing does not stop the program.
                image.objects.extend(self.search(&image, 0, name));
            }
            self.complete(&mut image, 0);
            image
        })
    }

    pub(crate) fn preloads(&self) -> Vec<String> {
        let lists = [self.variable("LD_PRELOAD"), self.read("/etc/ld.so.preload").ok()];
        let names = lists.iter().flatten().flat_map(|list| list.split([':', ' ', '\t', '\n']));
        names.filter(|name| !name.is_empty()).map(String::from).collect()
    }

    /// The process after the program has also opened `name`.
    pub(crate) fn image_with(&self, name: &str) -> Image {
        let mut image = self.started_image().clone();
        image.missing.clear();
        let first = image.objects.len();
        self.add(&mut image, 0, name);
        self.complete(&mut image, first);
        image
    }

    /// The words to put before another program so that it opens libraries as this one does: with its
    /// dynamic loader, and with the search path that its libraries inherit.
    pub(crate) fn loader_command(&self) -> Vec<String> {
        let image = self.bare_image();
        let program = &image.objects[0];
        let Binary { interpreter, rpath, runpath, architecture, .. } = &*program.binary;
        let usable =
            |path: &&String| path.contains("ld-linux") && architecture == std::env::consts::ARCH;
        let (Some(loader), Some(rpath), None) =
            (interpreter.as_ref().filter(usable), rpath, runpath)
        else {
            return Vec::new();
        };
        let own = rpath.split(':').flat_map(|entry| expand(entry, program, image));
        let folders: Vec<_> =
            own.chain(self.variable("LD_LIBRARY_PATH").filter(|list| !list.is_empty())).collect();
        vec![loader.clone(), "--library-path".into(), folders.join(":")]
    }

    /// Loads what the objects from `next` on need, breadth first.
    fn complete(&self, image: &mut Image, mut next: usize) {
        while let Some(object) = image.objects.get(next) {
            for name in &object.binary.clone().needed {
                if image.objects.len() + image.missing.len() >= MOST_NAMES {
                    return;
                }
                self.add(image, next, name);
            }
            next += 1;
        }
    }

    fn add(&self, image: &mut Image, caller: usize, name: &str) {
        if image.get(name).is_some() || image.missing.iter().any(|(missing, _)| missing == name) {
            return;
        }
        match self.search(image, caller, name) {
            Some(found) if image.objects.iter().any(|object| object.path == found.path) => {}
            Some(found) => image.objects.push(found),
            None => image.missing.push((name.into(), caller)),
        }
    }

    pub(crate) fn library(&self, name: &str) -> Option<String> {
        self.search(self.bare_image(), 0, name).map(|object| object.path)
    }

    pub(crate) fn library_from(&self, name: &str, caller: &str) -> Option<String> {
        let mut image = self.bare_image().clone();
        image.objects.push(self.search(&image, 0, caller)?);
        image.get(name).cloned().or_else(|| self.search(&image, 1, name)).map(|object| object.path)
    }

    /// The loader passes over files of another architecture, and gives up at a damaged one.
    fn search(&self, image: &Image, caller: usize, name: &str) -> Option<Object> {
        for path in self.candidates(image, caller, name) {
            match self.binary(&path) {
                Ok(binary) if binary.architecture == image.architecture() => {
                    let (name, path) = (name.into(), tidy(&path));
                    return Some(Object { name, path, binary, parent: Some(caller) });
                }
                Err(why) if is_damage(&why) => return None,
                _ => {}
            }
        }
        None
    }

    /// Every path that the loader tries when object `caller` asks for `name`, in its order.
    pub(crate) fn candidates<'a>(
        &'a self,
        image: &Image,
        caller: usize,
        name: &'a str,
    ) -> Box<dyn Iterator<Item = String> + 'a> {
        let (program, asker) = (&image.objects[0], &image.objects[caller]);
        if name.contains('/') {
            return Box::new(expand(name, asker, image).into_iter());
        }
        let mut folders = Vec::new();
        let mut add = |list: Option<&str>, owner| {
            let entries = list.filter(|list| !list.is_empty()).map(|list| list.split([':', ';']));
            folders.extend(entries.into_iter().flatten().flat_map(|e| expand(e, owner, image)));
        };
        if asker.binary.runpath.is_none() {
            // RPATH is inherited from whatever loaded the caller, up to the program. RUNPATH is not.
            let chain = std::iter::successors(Some(asker), |o| Some(&image.objects[o.parent?]));
            for object in chain.filter(|object| object.binary.runpath.is_none()) {
                add(object.binary.rpath.as_deref(), object);
            }
        }
        add(self.variable("LD_LIBRARY_PATH").as_deref(), program);
        add(asker.binary.runpath.as_deref(), asker);

        let within = move |folder: String| match folder.as_str() {
            "" => format!("./{name}"),
            folder => format!("{}/{name}", folder.trim_end_matches('/')),
        };
        let cached = std::iter::once_with(move || {
            self.ask::<Vec<String>>(Query::CachedLibraries(name.into())).unwrap_or_default()
        });
        let defaults = default_folders(image.architecture()).into_iter().map(within);
        Box::new(folders.into_iter().map(within).chain(cached.flatten()).chain(defaults))
    }
}

/// Without the `.` that each `$ORIGIN/.` adds.
fn tidy(path: &str) -> String {
    Path::new(path).components().collect::<PathBuf>().to_string_lossy().into()
}

fn multiarch(architecture: &str) -> String {
    match architecture {
        "x86" => "lib/i386-linux-gnu".into(),
        "powerpc64" => "lib/powerpc64le-linux-gnu".into(),
        other => format!("lib/{other}-linux-gnu"),
    }
}

/// Those of all distributions together: each has only its own.
pub fn default_folders(architecture: &str) -> Vec<String> {
    let names = [&multiarch(architecture), "lib64", "lib"];
    names.iter().flat_map(|name| [format!("/{name}"), format!("/usr/{name}")]).collect()
}

/// Replaces the loader's tokens. `$LIB` differs between distributions, so it gives several paths.
fn expand(entry: &str, owner: &Object, image: &Image) -> Vec<String> {
    let replace = |text: &str, token: &str, value: &str| {
        text.replace(&format!("${{{token}}}"), value).replace(&format!("${token}"), value)
    };
    if !entry.contains('$') {
        return vec![entry.into()];
    }
    let entry = replace(entry, "ORIGIN", folder(&owner.path));
    let entry = replace(&entry, "PLATFORM", image.architecture());
    let names = [&multiarch(image.architecture()), "lib64", "lib"];
    let mut paths = names.map(|name| replace(&entry, "LIB", name)).to_vec();
    paths.dedup();
    paths
}
