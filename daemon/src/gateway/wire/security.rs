//! How an agent's card wants callers to authenticate, and so where the agent's `api_key` goes.
//!
//! A card lists alternatives, each of which names schemes that must all be met. A scheme is met by a header that the user
//! has set, or by the key. There is one key, so it can meet one scheme.

use reqwest::header::{AUTHORIZATION, COOKIE, HeaderName};
use serde_json::{Map, Value};

use super::a2a::items_of;
use crate::gateway::address::{Address, KeyPlace};
use crate::model::excerpt;

const QUOTED_CHARS: usize = 60;
const MAX_DESCRIPTION_CHARS: usize = 500;
/// Each alternative may name the same large schemes, so without a limit a small card could take gigabytes to read.
const MAX_ALTERNATIVES: usize = 32;

/// What Binex makes of a card's demands, given an address's credentials.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Security {
    /// The key, if there is one, goes here.
    Met(KeyPlace),
    /// The card asks for this, and there is no key. The call is made even so, since a proxy may add one.
    NeedsKey(String),
    /// No alternative can be met, for this reason.
    Unmet(String),
}

/// One way to authenticate.
struct Scheme {
    /// What it asks for, in words.
    description: String,
    /// `None` if no key can meet it.
    place: Option<KeyPlace>,
    /// Whether the address's own headers meet it.
    is_met: bool,
}

impl Security {
    /// `usual_place` is for a card that does not ask for the key, and wins if the card allows it among others.
    pub(super) fn of(card: &Value, address: &Address, usual_place: KeyPlace) -> Self {
        let mut names = required_names(card);
        let is_optional = names.is_empty();
        if is_optional {
            // A card that lists schemes and requires none still says how a key is presented.
            names = names_in(&card["securitySchemes"]).into_iter().map(|name| vec![name]).collect();
        }
        names.truncate(MAX_ALTERNATIVES);
        let alternatives: Vec<_> = names.iter().map(|names| unmet_schemes(names, card, address)).collect();
        let places: Vec<_> = alternatives.iter().filter_map(|unmet| sole_place(unmet)).collect();
        if let Some(key) = &address.key
            && let Some(&first) = places.iter().find(|place| place.fits(key))
        {
            return Self::Met(if places.contains(&&usual_place) { usual_place } else { first.clone() });
        }
        if is_optional || alternatives.iter().any(Vec::is_empty) {
            return Self::Met(usual_place);
        }
        let wanted = describe(&alternatives);
        if places.is_empty() {
            Self::Unmet(format!(
                "the agent's card asks for {wanted}, which an `api_key` cannot give. Set the agent's `headers` in \
                 gateway.yaml or, if a proxy authenticates for Binex, its `protocol`"
            ))
        } else if address.key.is_some() {
            Self::Unmet(format!("the agent's card asks for {wanted}, and its `api_key` does not have that form"))
        } else {
            Self::NeedsKey(wanted)
        }
    }
}

/// The names of the schemes of each alternative, in the form of 1.0 or else of 0.3.
fn required_names(card: &Value) -> Vec<Vec<&str>> {
    let in_version_1 = items_of(&card["securityRequirements"]);
    if in_version_1.is_empty() {
        items_of(&card["security"]).iter().map(names_in).collect()
    } else {
        in_version_1.iter().map(|requirement| names_in(&requirement["schemes"])).collect()
    }
}

fn names_in(object: &Value) -> Vec<&str> {
    object.as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect()
}

fn unmet_schemes(names: &[&str], card: &Value, address: &Address) -> Vec<Scheme> {
    let schemes = names.iter().map(|&name| Scheme::read(name, &card["securitySchemes"][name], address));
    schemes.filter(|scheme| !scheme.is_met).collect()
}

/// The place for the key, if the key alone can meet all these schemes.
fn sole_place(schemes: &[Scheme]) -> Option<&KeyPlace> {
    let place = schemes.first()?.place.as_ref()?;
    if schemes.iter().all(|scheme| scheme.place.as_ref() == Some(place)) { Some(place) } else { None }
}

fn describe(alternatives: &[Vec<Scheme>]) -> String {
    let mut descriptions = Vec::new();
    for schemes in alternatives {
        descriptions.push(Vec::from_iter(schemes.iter().map(|scheme| scheme.description.as_str())).join(" and "));
    }
    excerpt(&descriptions.join(", or "), MAX_DESCRIPTION_CHARS)
}

impl Scheme {
    /// Version 1.0 has a scheme's fields in an object that is named for its type. Version 0.3 has a `type` beside them.
    fn read(name: &str, scheme: &Value, address: &Address) -> Self {
        let fields_of = |name_in_1: &str, type_in_0_3: &str| {
            scheme.get(name_in_1).or(if scheme["type"] == type_in_0_3 { Some(scheme) } else { None })
        };
        let has_authorization = address.header(&AUTHORIZATION).is_some();
        if let Some(fields) = fields_of("apiKeySecurityScheme", "apiKey") {
            return Self::of_api_key(fields, address);
        }
        if let Some(fields) = fields_of("httpAuthSecurityScheme", "http") {
            let kind = fields["scheme"].as_str().unwrap_or("");
            let (description, place) = match kind.to_ascii_lowercase().as_str() {
                "bearer" => ("a bearer token".to_owned(), Some(KeyPlace::Bearer)),
                "basic" => ("HTTP basic authentication, as `USER:PASSWORD`".to_owned(), Some(KeyPlace::Basic)),
                _ => (format!("HTTP `{}` authentication", excerpt(kind, QUOTED_CHARS)), None),
            };
            return Self { description, place, is_met: has_authorization };
        }
        if fields_of("oauth2SecurityScheme", "oauth2")
            .or(fields_of("openIdConnectSecurityScheme", "openIdConnect"))
            .is_some()
        {
            let description = "an OAuth 2.0 access token".to_owned();
            return Self { description, place: Some(KeyPlace::Bearer), is_met: has_authorization };
        }
        let description = match fields_of("mtlsSecurityScheme", "mutualTLS") {
            Some(_) => "a client certificate (mutual TLS)".to_owned(),
            None => format!("the unknown scheme `{}`", excerpt(name, QUOTED_CHARS)),
        };
        Self { description, place: None, is_met: false }
    }

    fn of_api_key(fields: &Value, address: &Address) -> Self {
        let name = fields["name"].as_str().unwrap_or("");
        let location = fields["location"].as_str().or(fields["in"].as_str()).unwrap_or("").to_ascii_lowercase();
        // A cookie's name follows the same rules as a header's.
        let (place, is_met) = match (location.as_str(), HeaderName::try_from(name)) {
            ("header", Ok(header)) => (Some(KeyPlace::Header(header.clone())), address.header(&header).is_some()),
            ("cookie", Ok(_)) => (Some(KeyPlace::Cookie(name.to_owned())), has_cookie(address, name)),
            ("query", _) if !name.is_empty() => (Some(KeyPlace::Query(name.to_owned())), false),
            _ => (None, false),
        };
        let location =
            if location == "query" { "query parameter".to_owned() } else { excerpt(&location, QUOTED_CHARS) };
        Self { description: format!("a key in the {location} `{}`", excerpt(name, QUOTED_CHARS)), place, is_met }
    }
}

fn has_cookie(address: &Address, name: &str) -> bool {
    let cookies = address.header(&COOKIE).unwrap_or("");
    cookies.split(';').any(|cookie| cookie.trim().split_once('=').is_some_and(|(found, _)| found == name))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use reqwest::header::HeaderValue;
    use serde_json::json;

    use super::*;
    use crate::testing::{any_json, seeded};

    fn security_of(requirements: Value, key: Option<&str>, headers: &[(&'static str, &'static str)]) -> Security {
        let card = json!({"security": requirements, "securitySchemes": {
            "tls": {"type": "mutualTLS"},
            "basic": {"type": "http", "scheme": "Basic"},
            "oauth": {"type": "oauth2", "flows": {}},
            "usual": {"type": "apiKey", "in": "header", "name": "X-Api-Key"},
            "cookie": {"type": "apiKey", "in": "cookie", "name": "id"},
        }});
        let mut address = Address { key: key.map(String::from), ..Address::without_credentials("http://agent") };
        for &(name, value) in headers {
            address.headers.push((HeaderName::from_static(name), HeaderValue::from_static(value)));
        }
        Security::of(&card, &address, KeyPlace::USUAL)
    }

    #[test]
    fn the_key_goes_to_the_first_alternative_that_it_can_meet() {
        let alternatives = json!([{"tls": []}, {"basic": []}, {}, {"oauth": ["read"]}]);
        assert_eq!(security_of(alternatives.clone(), Some("ann:pw"), &[]), Security::Met(KeyPlace::Basic));
        assert_eq!(security_of(alternatives.clone(), Some("token"), &[]), Security::Met(KeyPlace::Bearer));
        assert_eq!(security_of(alternatives, None, &[]), Security::Met(KeyPlace::USUAL));
    }

    #[test]
    fn the_usual_header_wins_where_it_is_allowed() {
        assert_eq!(security_of(json!([{"oauth": []}, {"usual": []}]), Some("k"), &[]), Security::Met(KeyPlace::USUAL));
        assert_eq!(security_of(json!([]), Some("k"), &[]), Security::Met(KeyPlace::USUAL));
    }

    #[test]
    fn two_schemes_at_once_take_a_header_for_one_of_them() {
        let both = json!([{"oauth": [], "cookie": []}]);
        let Security::Unmet(reason) = security_of(both.clone(), Some("k"), &[]) else { panic!("one key met both") };
        assert!(reason.contains("an OAuth 2.0 access token and a key in the cookie `id`"), "{reason}");
        let with_token = security_of(both.clone(), Some("k"), &[("authorization", "Bearer t")]);
        assert_eq!(with_token, Security::Met(KeyPlace::Cookie("id".into())));
        assert_eq!(security_of(both, Some("k"), &[("cookie", "a=1; id=2")]), Security::Met(KeyPlace::Bearer));
    }

    #[test]
    fn what_is_kept_of_a_cards_demands_is_short() {
        let endless = Value::from(vec![json!({"tls": []}); 50_000]);
        let Security::Unmet(reason) = security_of(endless, None, &[]) else { panic!("no key met it") };
        assert!(reason.len() < 2 * MAX_DESCRIPTION_CHARS, "{}", reason.len());
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn fuzz_a_key_goes_to_no_scheme_that_cannot_be_read(scheme in any_json()) {
            let address = Address { key: Some("k".into()), ..Address::without_credentials("http://agent") };
            for scheme in [json!({"apiKeySecurityScheme": scheme}), json!({"type": "http", "scheme": scheme}), scheme] {
                let card = json!({"securityRequirements": [{"schemes": {"s": {}}}], "securitySchemes": {"s": scheme}});
                prop_assert!(matches!(Security::of(&card, &address, KeyPlace::USUAL), Security::Unmet(_)));
            }
        }
    }
}
