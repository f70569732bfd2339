//! Vulkan's dispatchable commands and the sizes of its device-creation structures, from `vk.xml`.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::process::Command;

use anyhow::{Context, Result};
use prof_testkit::{Run, runtime};
use roxmltree::{Document, Node};

const EXTENSION_ENUM_BASE: i32 = 1_000_000_000;
const ENUMS_PER_EXTENSION: i32 = 1000;

/// The children named `tag`, without the variants for Vulkan SC.
fn children<'a, 'i>(node: Node<'a, 'i>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'i>> {
    node.children().filter(move |child| {
        child.has_tag_name(tag) && (!child.has_attribute("api") || lists(*child, "api", "vulkan"))
    })
}

fn get_child_text<'a>(node: Node<'a, '_>, tag: &'static str) -> Option<&'a str> {
    children(node, tag).next()?.text()
}

/// Whether the comma-separated `attribute` contains `value`.
fn lists(node: Node, attribute: &str, value: &str) -> bool {
    node.attribute(attribute).is_some_and(|list| list.split(',').any(|item| item == value))
}

fn has_declarator(declaration: Node, symbol: char) -> bool {
    let mut texts = declaration.children().filter(Node::is_text).filter_map(|node| node.text());
    texts.any(|text| text.contains(symbol))
}

struct Registry<'a, 'i> {
    root: Node<'a, 'i>,
    types: HashMap<&'a str, Node<'a, 'i>>,
}

impl<'a, 'i> Registry<'a, 'i> {
    fn new(root: Node<'a, 'i>) -> Self {
        let get_name = |node: Node<'a, 'i>| {
            let prototype = children(node, "proto").next().unwrap_or(node);
            node.attribute("name").or(get_child_text(prototype, "name"))
        };
        let types = children(root, "types").flat_map(|list| children(list, "type"));
        Self { root, types: types.filter_map(|node| Some((get_name(node)?, node))).collect() }
    }

    /// The Rust type that is passed in the same way as a parameter or result.
    fn get_abi_type(&self, declaration: Node) -> Option<&'static str> {
        if has_declarator(declaration, '*') || has_declarator(declaration, '[') {
            return Some("u64");
        }
        self.get_scalar_type(get_child_text(declaration, "type")?)
    }

    fn get_scalar_type(&self, name: &str) -> Option<&'static str> {
        match name {
            "void" => Some("()"),
            "VkResult" => Some("i32"),
            "float" => Some("f32"),
            "uint16_t" => Some("u16"),
            "uint32_t" | "int32_t" | "int" => Some("u32"),
            "uint64_t" | "size_t" => Some("u64"),
            _ => {
                let definition = self.types.get(name)?;
                match (definition.attribute("alias"), definition.attribute("category")?) {
                    (Some(alias), _) => self.get_scalar_type(alias),
                    (_, "handle" | "funcpointer") => Some("u64"),
                    (_, "enum") if self.is_64_bit_enum(name) => Some("u64"),
                    (_, "enum") => Some("u32"),
                    (_, "basetype" | "bitmask") => self.get_abi_type(*definition),
                    _ => None,
                }
            }
        }
    }

    fn is_64_bit_enum(&self, name: &str) -> bool {
        children(self.root, "enums").any(|values| {
            values.attribute("name") == Some(name) && values.attribute("bitwidth") == Some("64")
        })
    }

    /// Returns `None` for a command that is not dispatchable, or that takes a window system's type.
    fn format_command(&self, name: &str, canonical_name: &str, command: Node) -> Option<String> {
        let class = match get_child_text(children(command, "param").next()?, "type")? {
            "VkInstance" | "VkPhysicalDevice" => "Instance",
            "VkCommandBuffer" if lists(command, "tasks", "action") => "Action",
            "VkDevice" | "VkQueue" | "VkCommandBuffer" => "Device",
            _ => return None,
        };
        let parameters = children(command, "param").zip('a'..).map(|(parameter, letter)| {
            Some(format!("{letter}: {}", self.get_abi_type(parameter)?))
        });
        let parameters = parameters.collect::<Option<Vec<_>>>()?.join(", ");
        let result = self.get_abi_type(children(command, "proto").next()?)?;
        Some(format!("{class} {name} = {canonical_name}({parameters}) -> {result};"))
    }

    /// Sorted by name.
    fn format_commands(&self) -> Vec<String> {
        let list_commands =
            || children(self.root, "commands").flat_map(|list| children(list, "command"));
        let definitions: HashMap<&str, Node> = list_commands()
            .filter_map(|node| {
                Some((get_child_text(children(node, "proto").next()?, "name")?, node))
            })
            .collect();
        let aliases =
            list_commands().filter_map(|node| node.attribute("name").zip(node.attribute("alias")));
        let names: BTreeMap<&str, &str> =
            definitions.keys().map(|&name| (name, name)).chain(aliases).collect();
        names
            .into_iter()
            .filter_map(|(name, canonical)| {
                self.format_command(name, canonical, definitions[canonical])
            })
            .collect()
    }

    /// The size and alignment of a structure on 64-bit targets. `None` if it has an array.
    fn compute_layout(&self, structure: Node) -> Option<(usize, usize)> {
        let (mut size, mut alignment) = (0usize, 1);
        for member in children(structure, "member") {
            let (member_size, member_alignment) = match self.get_abi_type(member) {
                _ if has_declarator(member, '[') => return None,
                Some("u64") => (8, 8),
                Some("u16") => (2, 2),
                Some(_) => (4, 4),
                None => self.compute_layout(*self.types.get(get_child_text(member, "type")?)?)?,
            };
            size = size.next_multiple_of(member_alignment) + member_size;
            alignment = alignment.max(member_alignment);
        }
        (size > 0).then(|| (size.next_multiple_of(alignment), alignment))
    }

    fn collect_structure_types(&self) -> HashMap<&'a str, i32> {
        let get_value = |node: Node| {
            if let Some(value) = node.attribute("value") {
                return value.parse().ok();
            }
            let extension = node.ancestors().find(|node| node.has_tag_name("extension"));
            let number = node.attribute("extnumber").or_else(|| extension?.attribute("number"))?;
            let offset: i32 = node.attribute("offset")?.parse().ok()?;
            let first = (number.parse::<i32>().ok()? - 1) * ENUMS_PER_EXTENSION;
            Some(EXTENSION_ENUM_BASE + first + offset)
        };
        let values = self.root.descendants().filter(|node| node.has_tag_name("enum"));
        values
            .filter_map(|node| {
                let name = node.attribute("name")?;
                name.starts_with("VK_STRUCTURE_TYPE_").then_some(name).zip(get_value(node))
            })
            .collect()
    }

    /// By `sType`, the size and name of each structure that extends `VkDeviceCreateInfo`.
    fn collect_device_structures(&self) -> Result<BTreeMap<i32, (usize, &'a str)>> {
        let structure_types = self.collect_structure_types();
        let mut structures = BTreeMap::new();
        for (&name, &node) in &self.types {
            if !lists(node, "structextends", "VkDeviceCreateInfo") {
                continue;
            }
            let value = children(node, "member")
                .find_map(|member| structure_types.get(member.attribute("values")?));
            let (size, _) =
                self.compute_layout(node).with_context(|| format!("no layout for {name}"))?;
            structures
                .insert(*value.with_context(|| format!("no sType for {name}"))?, (size, name));
        }
        Ok(structures)
    }
}

fn read_registry() -> String {
    let script = "import importlib.resources as r; \
        print((r.files('vulkan_object') / 'vk.xml').read_text('utf-8'))";
    let mut python = Command::new(runtime("vulkan-registry").join("bin/python"));
    python.args(["-X", "utf8", "-c", script]).run().success().stdout
}

pub fn table() -> Result<String> {
    let xml = read_registry();
    let document = Document::parse(&xml)?;
    let registry = Registry::new(document.root_element());
    let mut text =
        "//! Generated by `cargo xtask` from the Vulkan registry. Do not edit.\n\ncommands! {\n"
            .to_owned();
    for (index, command) in registry.format_commands().iter().enumerate() {
        writeln!(text, "    {index} {command}")?;
    }
    text += "}\n\n/// The `sType` and size of each structure that extends `VkDeviceCreateInfo`, by `sType`.\n";
    text += "pub static DEVICE_STRUCTURE_SIZES: &[(i32, usize)] = &[\n";
    for (structure_type, (size, name)) in registry.collect_device_structures()? {
        writeln!(text, "    ({structure_type}, {size}), // {name}")?;
    }
    Ok(text + "];\n")
}
