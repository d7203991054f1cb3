//! The `schema-cdc` binary.

fn main() -> std::process::ExitCode {
    schema_cdc::cli::main()
}
