//! The macros of `src/abi/macros.rs`, `src/api/entry.rs` and `src/api/kmt`.

use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Expr, FnArg, Ident, Result, Token, braced, bracketed, parenthesized, token};

use super::{docs, types};
use crate::c;
use crate::model::*;

impl Interface {
    pub(super) fn read_macro(&mut self, area: &str, invocation: &syn::Macro) -> Result<()> {
        let Some(name) = invocation.path.get_ident() else {
            return Ok(());
        };
        invocation.parse_body_with(|input: ParseStream| match name.to_string().as_str() {
            "entry_points" | "thunk_entry_points" | "atomic_entry_points" => {
                self.entry_points(input, Linkage::Exported)
            }
            "extension_entry_points" => self.entry_points(input, Linkage::Extension),
            "c_enum" => self.c_enum(area, input),
            "c_constants" => {
                input.parse::<Ident>()?;
                self.add(area, &[], String::new(), enumerators(input)?);
                Ok(())
            }
            "c_bit_fields" => self.named(area, input, bit_fields),
            "c_records" => {
                while !input.is_empty() {
                    self.read_item(area, input.parse()?)?;
                }
                Ok(())
            }
            "c_flags" => self.c_flags(area, input),
            "c_handle" => self.named(area, input, handle),
            "c_function_table" => self.named(area, input, table),
            _ => skip_rest(input),
        })
    }

    /// Reads attributes and a name, and leaves what follows to `rest`.
    fn named(
        &mut self,
        area: &str,
        input: ParseStream,
        rest: fn(ParseStream) -> Result<Kind>,
    ) -> Result<()> {
        let attributes = input.call(Attribute::parse_outer)?;
        let name: Ident = input.parse()?;
        self.add(area, &attributes, name.to_string(), rest(input)?);
        Ok(())
    }

    fn c_enum(&mut self, area: &str, input: ParseStream) -> Result<()> {
        self.named(area, input, |input| {
            input.parse::<syn::TypeParen>()?;
            enumerators(input)
        })?;
        while input.parse::<Option<Token![in]>>()?.is_some() {
            let area = input.parse::<Ident>()?.to_string();
            let name = match input.parse::<Option<Token![as]>>()? {
                Some(_) => input.parse::<Ident>()?.to_string(),
                None => String::new(),
            };
            let tag = name.strip_suffix("_t").map(|stem| format!("{stem}_s"));
            self.items.push(Item {
                area,
                docs: Vec::new(),
                name,
                tag,
                kind: enumerators(input)?,
            });
        }
        Ok(())
    }

    fn c_flags(&mut self, area: &str, input: ParseStream) -> Result<()> {
        let attributes = input.call(Attribute::parse_outer)?;
        let is_union = input.call(Ident::parse_any)? == "union";
        let name: Ident = input.parse()?;
        let word;
        parenthesized!(word in input);
        let word = super::field(&word.call(syn::Field::parse_named)?)?;
        let inner: Option<Ident> = input.parse()?;
        let widths = list(input, |input| {
            let name: Ident = input.parse()?;
            input.parse::<Token![:]>()?;
            Ok((name, input.parse::<syn::LitInt>()?))
        })?;
        let line = |(name, width)| {
            format!(
                "    {} : {width};\n",
                c::declare(&word.ty, &format!("{name}"))
            )
        };
        let fields = format!(
            "struct {{\n{}  }}{}",
            widths.into_iter().map(line).collect::<String>(),
            inner.map(|name| format!(" {name}")).unwrap_or_default()
        );
        let whole = c::declare(&word.ty, &word.name);
        let code = match is_union {
            true => format!("{whole};\n  {fields}"),
            false => format!(
                "union {{\n    {};\n    {whole};\n  }}",
                fields.replace('\n', "\n  ")
            ),
        };
        let record = Record {
            is_union,
            alignment: None,
            fields: vec![Field {
                in_c: InC::Declaration(code),
                ..word
            }],
        };
        self.add(area, &attributes, name.to_string(), Kind::Record(record));
        Ok(())
    }

    fn entry_points(&mut self, input: ParseStream, linkage: Linkage) -> Result<()> {
        while !input.is_empty() {
            let mut docs = docs(&input.call(Attribute::parse_outer)?);
            input.parse::<Token![fn]>()?;
            let names = if input.peek(token::Bracket) {
                let list;
                bracketed!(list in input);
                list.parse_terminated(Ident::parse, Token![,])?
                    .into_iter()
                    .collect()
            } else {
                vec![input.parse::<Ident>()?]
            };
            let (parameters, body);
            parenthesized!(parameters in input);
            let parameters = parameters.parse_terminated(FnArg::parse, Token![,])?;
            let signature = types::signature(&parameters, &input.parse()?)?;
            braced!(body in input);
            skip_rest(&body)?;
            self.functions.extend(names.iter().map(|name| Function {
                // One comment heads a whole family.
                docs: std::mem::take(&mut docs),
                name: name.to_string(),
                signature: signature.clone(),
                linkage: linkage.clone(),
            }));
        }
        Ok(())
    }
}

fn skip_rest(input: ParseStream) -> Result<()> {
    input.parse::<proc_macro2::TokenStream>().map(drop)
}

/// A list in braces, separated by commas.
fn list<T>(input: ParseStream, element: fn(ParseStream) -> Result<T>) -> Result<Vec<T>> {
    let content;
    braced!(content in input);
    Ok(content
        .parse_terminated(element, Token![,])?
        .into_iter()
        .collect())
}

fn enumerators(input: ParseStream) -> Result<Kind> {
    list(input, |input| {
        let docs = docs(&input.call(Attribute::parse_outer)?);
        let name = input.parse::<Ident>()?.to_string();
        input.parse::<Token![=]>()?;
        Ok(Enumerator {
            docs,
            name,
            value: types::number(&input.parse()?)?,
        })
    })
    .map(Kind::Enum)
}

fn bit_fields(input: ParseStream) -> Result<Kind> {
    list(input, |input| {
        let name = input.parse::<Ident>()?.to_string();
        input.parse::<Token![=]>()?;
        let pair;
        parenthesized!(pair in input);
        let shift = types::number(&pair.parse::<Expr>()?)?.value;
        pair.parse::<Token![,]>()?;
        Ok(BitField {
            name,
            shift,
            width: types::number(&pair.parse()?)?.value,
        })
    })
    .map(Kind::BitFields)
}

fn handle(_: ParseStream) -> Result<Kind> {
    let ty = Type::Named("u64".into());
    let handle = Field {
        docs: Vec::new(),
        name: "handle".into(),
        ty,
        in_c: InC::Same,
    };
    Ok(Kind::Record(Record {
        is_union: false,
        alignment: None,
        fields: vec![handle],
    }))
}

fn table(input: ParseStream) -> Result<Kind> {
    let versioned = input.peek(token::Paren);
    if versioned {
        let version;
        parenthesized!(version in input);
        skip_rest(&version)?;
    }
    let slots = list(input, |input| Ok(input.parse::<Ident>()?.to_string()))?;
    Ok(Kind::Table(Table { versioned, slots }))
}
