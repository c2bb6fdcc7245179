//! The pages' addresses, and the parameters of a request.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Status,
    Sizing,
    Runbook,
}

impl Route {
    pub fn parse(path: &str) -> Option<Self> {
        match path {
            "/" => Some(Self::Status),
            "/sizing" => Some(Self::Sizing),
            "/runbook" => Some(Self::Runbook),
            _ => None,
        }
    }

    /// Without the first slash.
    pub fn path(&self) -> String {
        match self {
            Self::Status => String::new(),
            Self::Sizing => "sizing".into(),
            Self::Runbook => "runbook".into(),
        }
    }

    /// The way from this page up to `/`. Every link is relative, so that it works under a proxy's prefix.
    pub fn root(&self) -> &'static str {
        "./"
    }

    /// The runbook is the same text for everyone.
    pub fn is_private(&self) -> bool {
        *self != Self::Runbook
    }
}

/// A query string.
#[derive(Clone, Copy)]
pub struct Parameters<'a>(pub &'a str);

impl Parameters<'_> {
    pub fn has(self, name: &str) -> bool {
        form_urlencoded::parse(self.0.as_bytes()).any(|(key, _)| key == name)
    }

    /// A form sends its empty fields too, and they count as not given.
    pub fn get(self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.0.as_bytes());
        pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
    }

    /// This query string, from its `?`, with one parameter set.
    pub fn with(self, name: &str, value: &str) -> String {
        let others = form_urlencoded::parse(self.0.as_bytes()).filter(|(key, _)| key != name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("?{}", query.extend_pairs(others).append_pair(name, value).finish())
    }
}
