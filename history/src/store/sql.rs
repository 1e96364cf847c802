//! Statements with bound values. sqlx's own builder writes `?` for `Any`, which PostgreSQL refuses.

use std::fmt::Write;

use sqlx::{
    Any, AnyConnection, Arguments, AssertSqlSafe, Encode, Type, any::AnyArguments, query::Query,
};

/// SQLite finds a parameter by its name, so long statements get slow.
const MOST_VALUES: usize = 512;

/// Only literals become SQL, so no name can.
#[derive(Default)]
pub struct Sql {
    text: String,
    values: AnyArguments,
}

pub trait Value: for<'a> Encode<'a, Any> + Type<Any> {}
impl<T: for<'a> Encode<'a, Any> + Type<Any>> Value for T {}

impl Sql {
    pub fn new(text: &'static str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn push(&mut self, text: &'static str) -> &mut Self {
        self.text += text;
        self
    }

    /// Adds text, and a value after it.
    pub fn bind(&mut self, text: &'static str, value: impl Value) -> &mut Self {
        self.values.add(value).expect("`Any` holds every value as it is");
        _ = write!(self.text, "{text}${}", self.values.len());
        self
    }

    /// Adds text, and the values after it as a list in brackets. There must be one at least.
    pub fn list(
        &mut self,
        text: &'static str,
        values: impl IntoIterator<Item = impl Value>,
    ) -> &mut Self {
        self.push(text);
        for (index, value) in values.into_iter().enumerate() {
            self.bind(if index == 0 { "(" } else { ", " }, value);
        }
        self.push(")")
    }

    /// Planned for these values, and not kept.
    pub fn query(&mut self) -> Query<'static, Any, AnyArguments> {
        self.kept().persistent(false)
    }

    fn kept(&mut self) -> Query<'static, Any, AnyArguments> {
        let Self { text, values } = std::mem::take(self);
        sqlx::query_with(AssertSqlSafe(text), values)
    }
}

/// Runs `head VALUES (…), (…) tail` for all rows. `bind` adds a row's values, with commas between.
pub async fn insert<T>(
    connection: &mut AnyConnection,
    [head, tail]: [&'static str; 2],
    rows: impl IntoIterator<Item = T>,
    bind: impl Fn(&mut Sql, T),
) -> sqlx::Result<()> {
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let mut sql = Sql::new(head);
        while let Some(row) = rows.next_if(|_| sql.values.len() < MOST_VALUES) {
            sql.push(if sql.values.len() == 0 { " VALUES (" } else { ", (" });
            bind(&mut sql, row);
            sql.push(")");
        }
        // Only full statements come again and again.
        let is_full = sql.values.len() >= MOST_VALUES;
        sql.push(tail).kept().persistent(is_full).execute(&mut *connection).await?;
    }
    Ok(())
}

/// As many as one `IN` should have.
pub fn chunks<T>(values: &[T]) -> impl Iterator<Item = &[T]> {
    values.chunks(MOST_VALUES / 2)
}
