"""The same as `hrt-jax extract`; see its --help."""

from hrt_jax.extract import main

if __name__ == "__main__":
    main()
