//! Maven's XML.

use roxmltree::{Document, Node};

use super::Cleaner;

pub fn clean(text: &str, cleaner: &mut Cleaner<'_>) -> Option<String> {
    let mut served = String::new();
    element(Document::parse(text).ok()?.root_element(), 0, cleaner, &mut served)?;
    Some(served + "\n")
}

fn element(node: Node<'_, '_>, depth: usize, cleaner: &mut Cleaner<'_>, served: &mut String) -> Option<()> {
    const MAX_DEPTH: usize = 32;
    let name = Some(node.tag_name().name()).filter(|_| depth < MAX_DEPTH)?;
    if cleaner.empties(name, "") {
        return Some(());
    }
    served.extend(["<", name]);
    for attribute in node.attributes().filter(|attribute| attribute.namespace().is_none()) {
        let value = escape(&cleaner.value(attribute.name(), attribute.value()));
        served.extend([" ", attribute.name(), "=\"", &value, "\""]);
    }
    served.push('>');
    if node.children().any(|child| child.is_element()) {
        for child in node.children().filter(Node::is_element) {
            served.push('\n');
            element(child, depth + 1, cleaner, served)?;
        }
    } else {
        let text = String::from_iter(node.children().filter(Node::is_text).filter_map(|part| part.text()));
        // A server's headers are there to log in.
        let is_header = name == "value" && node.ancestors().any(|above| above.has_tag_name("server"));
        *served += &escape(&cleaner.value(if is_header { "token" } else { name }, text.trim()));
    }
    served.extend(["</", name, ">"]);
    Some(())
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
