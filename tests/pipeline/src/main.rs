//! The `schema-cdc` binary again, so that cargo builds it fresh for these tests.

fn main() -> std::process::ExitCode {
    schema_cdc::cli::main()
}
