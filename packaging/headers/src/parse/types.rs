//! Rust types and constant expressions, as C sees them.

use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{BinOp, Error, Expr, ExprLit, FnArg, Lit, Pat, PathArguments, Result, ReturnType, UnOp};

use crate::model::{Number, Signature, Type};

pub fn number(expression: &Expr) -> Result<Number> {
    Ok(match expression {
        Expr::Lit(ExprLit {
            lit: Lit::Int(literal),
            ..
        }) => Number {
            value: literal.base10_parse()?,
            hexadecimal: literal.to_string().starts_with("0x"),
        },
        Expr::Paren(inner) => number(&inner.expr)?,
        Expr::Unary(it) if matches!(it.op, UnOp::Neg(_)) => Number {
            value: -number(&it.expr)?.value,
            hexadecimal: false,
        },
        Expr::Binary(it) if matches!(it.op, BinOp::Shl(_)) => Number {
            value: number(&it.left)?.value << number(&it.right)?.value,
            hexadecimal: true,
        },
        _ => {
            return Err(Error::new(
                expression.span(),
                "a value must be a number or a shift",
            ));
        }
    })
}

pub fn signature<'a>(
    inputs: impl IntoIterator<Item = &'a FnArg>,
    output: &ReturnType,
) -> Result<Signature> {
    let parameter = |input: &FnArg| match input {
        FnArg::Typed(typed) if let Pat::Ident(name) = &*typed.pat => {
            Ok((parameter_name(&name.ident), convert(&typed.ty)?))
        }
        _ => Err(Error::new(input.span(), "a parameter must be `name: Type`")),
    };
    let parameters = inputs.into_iter().map(parameter).collect::<Result<_>>()?;
    Ok(Signature {
        parameters,
        result: result(output)?,
    })
}

/// A leading underscore only says that Rust does not use the parameter.
fn parameter_name(name: &syn::Ident) -> String {
    name.unraw().to_string().trim_start_matches('_').into()
}

fn result(output: &ReturnType) -> Result<Option<Box<Type>>> {
    match output {
        ReturnType::Default => Ok(None),
        ReturnType::Type(_, ty) => Ok(Some(convert(ty)?.into())),
    }
}

pub fn convert(ty: &syn::Type) -> Result<Type> {
    Ok(match ty {
        syn::Type::Path(it) if let Some(last) = it.path.segments.last() => named(last)?,
        syn::Type::Ptr(it) => pointer(convert(&it.elem)?, it.const_token.is_some()),
        syn::Type::Array(it) => {
            let length = match &it.len {
                Expr::Path(name) => name.path.require_ident()?.to_string(),
                length => number(length)?.value.to_string(),
            };
            Type::Array {
                of: convert(&it.elem)?.into(),
                length,
            }
        }
        syn::Type::BareFn(it) => {
            let parameter = |input: &syn::BareFnArg| {
                let name = input.name.as_ref().map(|(name, _)| parameter_name(name));
                Ok((name.unwrap_or_default(), convert(&input.ty)?))
            };
            let parameters = it.inputs.iter().map(parameter).collect::<Result<_>>()?;
            Type::Callback(Signature {
                parameters,
                result: result(&it.output)?,
            })
        }
        _ => {
            return Err(Error::new(
                ty.span(),
                "a type that C has no counterpart for",
            ));
        }
    })
}

/// A named type, less the wrappers that entry points use.
fn named(segment: &syn::PathSegment) -> Result<Type> {
    let argument = || match &segment.arguments {
        PathArguments::AngleBracketed(list)
            if let Some(syn::GenericArgument::Type(ty)) = list.args.first() =>
        {
            convert(ty)
        }
        _ => Err(Error::new(
            segment.span(),
            format!("{} needs a type argument", segment.ident),
        )),
    };
    let name = |name: &str| Type::Named(name.into());
    Ok(match segment.ident.to_string().as_str() {
        "Option" => argument()?,
        "Volatile" => Type::Volatile(argument()?.into()),
        "Out" | "InOut" => pointer(argument()?, false),
        "In" => pointer(argument()?, true),
        "Text" => pointer(name("c_char"), true),
        "Result" => name("hsa_status_t"),
        "Done" => name("HSAKMT_STATUS"),
        "Value" => name("hsa_signal_value_t"),
        "Index" => name("u64"),
        other => name(other),
    })
}

fn pointer(to: Type, constant: bool) -> Type {
    Type::Pointer {
        to: to.into(),
        constant,
    }
}
