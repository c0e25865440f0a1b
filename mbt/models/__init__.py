"""Everything that answers with a `Diagnosis`, and how it is trained and stored."""
