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
    changes "docs/changes.md"
    storing "docs/storing.md"
}
