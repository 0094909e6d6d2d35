//! Reads a key whose value is a list.

use habitat_api::yaml::Node;

pub fn list<T>(
    node: Option<&Node>,
    example: &str,
    read_item: fn(&Node) -> Result<T, String>,
) -> Result<Option<Vec<T>>, String> {
    node.map(|node| node.list(example)?.iter().map(read_item).collect()).transpose()
}
