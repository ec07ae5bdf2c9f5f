// SPDX-License-Identifier: LGPL-3.0-only

//! Reads Flux's JSON where it lies. Having Flux unpack and serialize the same fields doubles the
//! plugin's share of the job manager's time.

use super::sys;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserialize, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Error, Value};
use std::borrow::Cow;
use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::NonNull;

/// A jansson value that stays live and unchanged for `'a`, as do all the values within it.
#[derive(Clone, Copy)]
pub struct Json<'a>(NonNull<sys::json_t>, PhantomData<&'a sys::json_t>);

impl<'a> Json<'a> {
    /// # Safety
    ///
    /// `json` must be null, or live and unchanged for `'a`.
    pub(super) unsafe fn new(json: *mut sys::json_t) -> Option<Self> {
        NonNull::new(json).map(|json| Self(json, PhantomData))
    }

    /// None also if this is no object.
    pub fn get(self, key: &CStr) -> Option<Self> {
        // SAFETY: the value is live, and the result is null or lies within it.
        unsafe { Self::new(sys::json_object_get(self.0.as_ptr(), key.as_ptr())) }
    }

    pub fn integer(self) -> Option<i64> {
        // SAFETY: the value is live.
        let read = || unsafe { sys::json_integer_value(self.0.as_ptr()) };
        (self.kind() == sys::JSON_INTEGER).then(read)
    }

    /// Whether its keys and strings, and two for each value, come to at most `bytes`, and it
    /// nests no deeper than `depth`. The rest of a larger one is not looked at.
    pub fn is_within(self, bytes: usize, depth: usize) -> bool {
        self.bytes_left(bytes, depth).is_some()
    }

    /// Whether reading it would give `other`. No more of it is looked at than `other` has.
    pub fn equals(self, other: &Value) -> bool {
        match (self.kind(), other) {
            (sys::JSON_OBJECT, Value::Object(other)) => {
                let is_same = |key: &str, own: Self| other.get(key).is_some_and(|v| own.equals(v));
                self.members().try_fold(0, |n, (key, own)| is_same(&key, own).then_some(n + 1))
                    == Some(other.len())
            }
            (sys::JSON_ARRAY, Value::Array(other)) => {
                let mut own = self.elements();
                other.iter().all(|v| own.next().is_some_and(|own| own.equals(v)))
                    && own.next().is_none()
            }
            (sys::JSON_STRING, Value::String(other)) => self.string() == other.as_bytes(),
            (sys::JSON_OBJECT | sys::JSON_ARRAY | sys::JSON_STRING, _) => false,
            _ => Value::deserialize(self).is_ok_and(|scalar| scalar == *other),
        }
    }

    fn bytes_left(self, bytes: usize, depth: usize) -> Option<usize> {
        let bytes = bytes.checked_sub(2)?;
        let within = |left: usize, value: Self| value.bytes_left(left, depth.checked_sub(1)?);
        match self.kind() {
            sys::JSON_OBJECT => self
                .members()
                .try_fold(bytes, |left, (key, value)| within(left.checked_sub(key.len())?, value)),
            sys::JSON_ARRAY => self.elements().try_fold(bytes, within),
            _ => bytes.checked_sub(self.string().len()),
        }
    }

    fn kind(self) -> c_int {
        // SAFETY: the value is live.
        unsafe { sys::killbot_json_type(self.0.as_ptr()) }
    }

    /// Empty unless this is a string.
    fn string(self) -> &'a [u8] {
        if self.kind() != sys::JSON_STRING {
            return &[];
        }
        let json = self.0.as_ptr();
        // SAFETY: it is a string, which has that many bytes and is unchanged for `'a`.
        unsafe {
            std::slice::from_raw_parts(
                sys::json_string_value(json).cast(),
                sys::json_string_length(json),
            )
        }
    }

    fn elements(self) -> impl Iterator<Item = Self> {
        // SAFETY: the value is live, and the result is null or lies within it.
        (0..).map_while(move |at| unsafe { Self::new(sys::json_array_get(self.0.as_ptr(), at)) })
    }

    fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let object = self.0.as_ptr();
        // SAFETY: the object is live and unchanged, and so are its iterators, keys and values.
        unsafe {
            let next = move |at: &NonNull<_>| {
                NonNull::new(sys::json_object_iter_next(object, at.as_ptr()))
            };
            std::iter::successors(NonNull::new(sys::json_object_iter(object)), next).map_while(
                |at| {
                    let key = CStr::from_ptr(sys::json_object_iter_key(at.as_ptr()));
                    Some((
                        key.to_string_lossy(),
                        Self::new(sys::json_object_iter_value(at.as_ptr()))?,
                    ))
                },
            )
        }
    }
}

impl<'a> Deserializer<'a> for Json<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Some(integer) = self.integer() {
            return visitor.visit_i64(integer);
        }
        match self.kind() {
            sys::JSON_OBJECT => visitor.visit_map(MapDeserializer::new(self.members())),
            sys::JSON_ARRAY => visitor.visit_seq(SeqDeserializer::new(self.elements())),
            sys::JSON_STRING => {
                visitor.visit_borrowed_str(str::from_utf8(self.string()).map_err(Error::custom)?)
            }
            // SAFETY: the value is live.
            sys::JSON_REAL => visitor.visit_f64(unsafe { sys::json_real_value(self.0.as_ptr()) }),
            sys::JSON_TRUE => visitor.visit_bool(true),
            sys::JSON_FALSE => visitor.visit_bool(false),
            _ => visitor.visit_unit(),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.kind() == sys::JSON_NULL { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl<'a> IntoDeserializer<'a, Error> for Json<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
