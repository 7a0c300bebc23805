"""Light facts and records that every layer needs. The runner imports them too, so they import no stack."""
