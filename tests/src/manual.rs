//! The manual's pages as doctests, so that their examples compile and run.

macro_rules! pages {
    ($($name:ident $path:literal)*) => {
        $(
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*
    };
}

pages! {
    evolution "docs/evolution.md"
    capture "docs/capture.md"
    changes "docs/changes.md"
    compile_errors "docs/compile-errors.md"
    declaring "docs/declaring.md"
    from_schemadb "docs/from-schemadb.md"
    readme "README.md"
    storing "docs/storing.md"
}
