//! From Rust source to the model.

mod macros;
mod types;

use std::path::Path;

use anyhow::{Context, Result};
use syn::ext::IdentExt;
use syn::{Attribute, Expr, ExprLit, Lit, Meta};

use crate::model::*;
use crate::{files_under, repository, stem};

impl Interface {
    /// The HSA interface.
    pub fn read() -> Result<Self> {
        Self::of(&HSA)
    }

    pub fn of(family: &'static Family) -> Result<Self> {
        let mut interface = Self {
            family,
            items: Vec::new(),
            functions: Vec::new(),
        };
        for (folder, holds_types) in [(family.types, true), (family.functions, false)] {
            let folder = repository().join(folder);
            for path in files_under(&folder)? {
                // A folder inside belongs to the other interface.
                if path.extension().is_some_and(|it| it == "rs") && path.parent() == Some(&folder) {
                    let read = interface.read_file(&path, holds_types);
                    read.with_context(|| format!("reading {}", path.display()))?;
                }
            }
        }
        Ok(interface)
    }

    fn read_file(&mut self, path: &Path, holds_types: bool) -> Result<()> {
        let area = stem(path);
        for item in syn::parse_file(&std::fs::read_to_string(path)?)?.items {
            match item {
                syn::Item::Macro(item) => self.read_macro(&area, &item.mac)?,
                item if holds_types && !["lib", "mod"].contains(&&*area) => {
                    self.read_item(&area, item)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read_item(&mut self, area: &str, item: syn::Item) -> syn::Result<()> {
        let (kind, name, attributes) = match item {
            syn::Item::Const(it) => (Kind::Constant(types::number(&it.expr)?), it.ident, it.attrs),
            syn::Item::Type(it) => (Kind::Alias(types::convert(&it.ty)?), it.ident, it.attrs),
            syn::Item::Enum(it) => (Kind::Opaque, it.ident, it.attrs),
            syn::Item::Struct(it) => (record(false, &it.attrs, &it.fields)?, it.ident, it.attrs),
            syn::Item::Union(it) => (
                record(true, &it.attrs, &it.fields.named)?,
                it.ident,
                it.attrs,
            ),
            syn::Item::ForeignMod(block) => {
                for item in block.items {
                    if let syn::ForeignItem::Fn(it) = item {
                        self.functions.push(Function {
                            docs: docs(&it.attrs),
                            name: it.sig.ident.to_string(),
                            signature: types::signature(&it.sig.inputs, &it.sig.output)?,
                            linkage: Linkage::Declared,
                        });
                    }
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.add(area, &attributes, name.to_string(), kind);
        Ok(())
    }

    fn add(&mut self, area: &str, attributes: &[Attribute], name: String, kind: Kind) {
        let tag = attributes
            .iter()
            .filter(|it| it.path().is_ident("doc"))
            .find_map(|it| {
                let alias: syn::MetaNameValue = it.parse_args().ok()?;
                text(&alias.value)
            })
            .or_else(|| (*self.family == THUNK).then(|| format!("_{name}")));
        self.items.push(Item {
            area: area.into(),
            docs: docs(attributes),
            name,
            tag,
            kind,
        });
    }
}

fn record<'a>(
    is_union: bool,
    attributes: &[Attribute],
    fields: impl IntoIterator<Item = &'a syn::Field>,
) -> syn::Result<Kind> {
    let mut alignment = None;
    for repr in attributes.iter().filter(|it| it.path().is_ident("repr")) {
        repr.parse_nested_meta(|option| {
            if option.path.is_ident("align") {
                alignment = Some(types::number(&option.input.parse()?)?.value);
            }
            Ok(())
        })?;
    }
    let fields = fields.into_iter().map(field).collect::<syn::Result<_>>()?;
    Ok(Kind::Record(Record {
        is_union,
        alignment,
        fields,
    }))
}

fn field(field: &syn::Field) -> syn::Result<Field> {
    let mut docs = docs(&field.attrs);
    let in_c = match docs.first().and_then(|line| line.strip_prefix("In C: ")) {
        None => InC::Same,
        Some(code) if code.starts_with('`') => InC::Declaration(code.trim_matches('`').into()),
        Some(_) => InC::Covered,
    };
    if !matches!(in_c, InC::Same) {
        docs.remove(0);
    }
    let name = field
        .ident
        .as_ref()
        .map(|name| name.unraw().to_string())
        .unwrap_or_default();
    Ok(Field {
        docs,
        name,
        ty: types::convert(&field.ty)?,
        in_c,
    })
}

fn docs(attributes: &[Attribute]) -> Vec<String> {
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => text(&pair.value),
        _ => None,
    };
    attributes
        .iter()
        .filter_map(line)
        .map(|line| line.trim().into())
        .collect()
}

fn text(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text.value()),
        _ => None,
    }
}
