"""How the service shows itself: the page, `/metrics`, `/healthz` and MQTT.

The page is the household's, and shows the true load. The others feed databases and brokers that many can read, so
they get `views.published`, which tells nothing of the load unless the config opts in.
"""
