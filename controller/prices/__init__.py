"""Published prices: price tables and the public price feeds. `controller.config.prices.read_prices` reads them all."""
