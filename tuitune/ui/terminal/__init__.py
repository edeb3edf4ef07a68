"""Input in order, frames in few bytes, and a clean exit. Only this package may use Textual's internals."""
