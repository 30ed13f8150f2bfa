"""The policies that the default one is compared with: the literature's, and what a battery does without Loadveil."""
