//! Tells whether a JSON object that comes in pieces is whole, reading each piece once.

#[derive(Default)]
pub(super) struct Nesting {
    open_brackets: usize,
    has_begun: bool,
    place: Place,
}

#[derive(Default, Clone, Copy)]
enum Place {
    #[default]
    Outside,
    InString,
    AfterBackslash,
}

impl Nesting {
    pub(super) fn read(&mut self, piece: &str) {
        for byte in piece.bytes() {
            match (self.place, byte) {
                (Place::Outside, b'{' | b'[') => {
                    self.open_brackets += 1;
                    self.has_begun = true;
                }
                (Place::Outside, b'}' | b']') => self.open_brackets = self.open_brackets.saturating_sub(1),
                (Place::Outside, b'"') | (Place::AfterBackslash, _) => self.place = Place::InString,
                (Place::InString, b'"') => self.place = Place::Outside,
                (Place::InString, b'\\') => self.place = Place::AfterBackslash,
                (Place::Outside | Place::InString, _) => {}
            }
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.has_begun && self.open_brackets == 0
    }
}
