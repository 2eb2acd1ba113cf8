//! What jobs can do beside returning a value, against the usual hand-made ways: `cargo bench --bench jobs [NAME]`.

mod streams;
mod tenants;

fn main() {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let benchmarks: &[(&str, fn())] = &[("streams", streams::run), ("tenants", tenants::run)];
    for (_, run) in benchmarks.iter().filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name)) {
        run();
    }
}
