from pollen_jax.cli import main

main()
