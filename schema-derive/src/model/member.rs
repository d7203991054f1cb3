//! A field of a table, of a nested struct or of a variant.

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, Field, Fields, GenericArgument, Ident, LitInt, LitStr, Path, PathArguments, Type};

use super::{Errors, attrs};

pub(super) const OF_TABLE: &[&str] = &[
    "key", "index", "unique", "rename", "since", "default", "private", "auto", "expires", "json", "postcard",
    "text", "via", "with",
];
pub(super) const OF_STRUCT: &[&str] =
    &["rename", "since", "default", "json", "postcard", "text", "via", "with"];
pub(super) const OF_TUPLE: &[&str] = &["json", "postcard", "text", "via", "with"];

/// How a field becomes bytes.
pub enum Codec {
    Field,
    Json,
    Postcard,
    With(Path),
    /// `text` or `via`: the value is converted to another field type.
    Converted(Box<Conversion>),
}

pub struct Conversion {
    /// The field's type, or what is inside its `Option`.
    pub from: Type,
    /// The type in `via`. With none, the value becomes text.
    pub via: Option<Type>,
    pub is_optional: bool,
}

impl Codec {
    fn converted(ty: &Type, via: Option<Type>) -> Self {
        let inner = last_segment(ty).and_then(|(name, inner)| inner.filter(|_| name == "Option"));
        Self::Converted(Box::new(Conversion {
            from: inner.unwrap_or(ty).clone(),
            via,
            is_optional: inner.is_some(),
        }))
    }
}

pub struct Member<'a> {
    pub field: &'a Field,
    /// The field's name or number in Rust.
    pub access: syn::Member,
    /// The stored name.
    pub name: LitStr,
    pub codec: Codec,
    pub since: Option<(u32, LitInt)>,
    /// The default's expression; `None` inside stands for `Default::default()`.
    pub default: Option<(Span, Option<Expr>)>,
    // Each flag is kept as the user's token, for errors to point at.
    pub key: Option<Path>,
    pub index: Option<Path>,
    pub unique: Option<Path>,
    pub private: Option<Path>,
    pub auto: Option<Path>,
    pub expires: Option<Path>,
}

impl<'a> Member<'a> {
    /// The only field, if it has no name.
    pub fn newtype(members: &[Self]) -> Option<&Self> {
        if let [only] = members { only.field.ident.is_none().then_some(only) } else { None }
    }

    /// Parses the fields of the type `owner`.
    pub(super) fn parse_all(
        fields: &'a Fields,
        owner: &Ident,
        allowed: &[&str],
        errors: &mut Errors,
    ) -> Vec<Self> {
        let members: Vec<_> = fields
            .iter()
            .zip(fields.members())
            .map(|(field, access)| Self::parse(field, access, allowed, errors))
            .collect();
        attrs::check_distinct("fields", members.iter().map(|member| &member.name), errors);
        for member in members.iter().filter(|member| matches!(member.codec, Codec::Field)) {
            if holds(&member.field.ty, owner) {
                errors.add(
                    &member.field.ty,
                    "a recursive type has no fixed shape; mark this field `#[schema(json)]`",
                );
            }
        }
        members
    }

    fn parse(field: &'a Field, access: syn::Member, allowed: &[&str], errors: &mut Errors) -> Self {
        let name = match &access {
            syn::Member::Named(ident) => LitStr::new(&ident.unraw().to_string(), ident.span()),
            syn::Member::Unnamed(index) => LitStr::new(&index.index.to_string(), field.span()),
        };
        let (codec, since, default) = (Codec::Field, None, None);
        let mut member = Self {
            field,
            access,
            name,
            codec,
            since,
            default,
            key: None,
            index: None,
            unique: None,
            private: None,
            auto: None,
            expires: None,
        };
        attrs::each(&field.attrs, allowed, errors, |name, meta| {
            let flag = Some(meta.path.clone());
            match name {
                "key" => member.key = flag,
                "index" => member.index = flag,
                "unique" => member.unique = flag,
                "private" => member.private = flag,
                "auto" => member.auto = flag,
                "expires" => member.expires = flag,
                "rename" => member.name = meta.value()?.parse()?,
                "since" => member.since = Some(attrs::version(meta)?),
                "default" => {
                    let value = meta.input.peek(syn::Token![=]).then(|| meta.value()?.parse()).transpose()?;
                    member.default = Some((meta.path.span(), value));
                }
                _ if !matches!(member.codec, Codec::Field) => {
                    return Err(
                        meta.error("a field has one codec; keep only one of `json`, `postcard`, `text`, `via` and `with`")
                    );
                }
                "json" => member.codec = Codec::Json,
                "postcard" => member.codec = Codec::Postcard,
                "text" => member.codec = Codec::converted(&field.ty, None),
                "via" => member.codec = Codec::converted(&field.ty, Some(attrs::path(meta)?)),
                _ => member.codec = Codec::With(attrs::path(meta)?),
            }
            Ok(())
        });
        attrs::check_name(&member.name, errors);
        if let (Some((_, since)), None) = (&member.since, &member.default) {
            errors.add(since, "older rows need a value for this field; add `default` or `default = ...`");
        }
        member
    }
}

/// Whether a type is `owner`, or a standard container of it. The compiler finds any other recursion.
pub(super) fn holds(ty: &Type, owner: &Ident) -> bool {
    const CONTAINERS: [&str; 9] =
        ["Arc", "Box", "Option", "Vec", "VecDeque", "BTreeMap", "BTreeSet", "HashMap", "HashSet"];
    match ty {
        Type::Group(group) => holds(&group.elem, owner),
        Type::Tuple(tuple) => tuple.elems.iter().any(|item| holds(item, owner)),
        Type::Path(ty) => ty.path.segments.last().is_some_and(|last| match &last.arguments {
            _ if ty.path.segments.len() == 1 && (last.ident == *owner || last.ident == "Self") => true,
            PathArguments::AngleBracketed(inside) if CONTAINERS.iter().any(|name| last.ident == name) => {
                inside
                    .args
                    .iter()
                    .any(|item| matches!(item, GenericArgument::Type(item) if holds(item, owner)))
            }
            _ => false,
        }),
        _ => false,
    }
}

/// The last name in a type's path, and its first argument.
pub fn last_segment(ty: &Type) -> Option<(&Ident, Option<&Type>)> {
    let segment = match ty {
        Type::Group(group) => return last_segment(&group.elem),
        Type::Path(path) => path.path.segments.last()?,
        _ => return None,
    };
    match &segment.arguments {
        PathArguments::AngleBracketed(arguments) => match arguments.args.first()? {
            GenericArgument::Type(argument) => Some((&segment.ident, Some(argument))),
            _ => None,
        },
        _ => Some((&segment.ident, None)),
    }
}
