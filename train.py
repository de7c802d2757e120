"""Run the `feedlight` command from a checkout: `python train.py fit --config FILE`."""

from feedlight.__main__ import main

if __name__ == "__main__":
    main()
