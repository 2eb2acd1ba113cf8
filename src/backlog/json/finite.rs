//! Finds the numbers that JSON lacks. serde_json writes them as `null`, and does not say so.

use serde::ser::{self, Error as _, Serialize, Serializer};
use serde_json::{Error, Result};

/// Writes nothing, and fails at a NaN or an infinity.
pub(super) struct Finite;

macro_rules! accept {
    ($output:ty = $value:expr; $($method:ident($($parameter:ty),*))+) => {
        $(fn $method(self $(, _: $parameter)*) -> Result<$output> { Ok($value) })+
    };
}

macro_rules! look_inside {
    ($receiver:ty; $($method:ident($($parameter:ty),*))+) => {
        $(fn $method<T: Serialize + ?Sized>(self: $receiver, $(_: $parameter,)* value: &T) -> Result<()> {
            value.serialize(Finite)
        })+
    };
}

macro_rules! compounds {
    ($($compound:ident { $($methods:tt)+ })+) => {
        $(impl ser::$compound for Finite {
            type Ok = ();
            type Error = Error;

            look_inside! { &mut Self; $($methods)+ }
            accept! { () = (); end() }
        })+
    };
}

impl Serializer for Finite {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<()> {
        if number.is_finite() { Ok(()) } else { Err(Error::custom("it holds a number that is not finite")) }
    }

    accept! {
        () = ();
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(&str) serialize_unit_variant(&str, u32, &str)
    }

    accept! {
        Self = Self;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(&str, usize) serialize_tuple_variant(&str, u32, &str, usize)
        serialize_struct(&str, usize) serialize_struct_variant(&str, u32, &str, usize)
    }

    look_inside! { Self; serialize_some() serialize_newtype_struct(&str) serialize_newtype_variant(&str, u32, &str) }
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&str) }
    SerializeStructVariant { serialize_field(&str) }
}
