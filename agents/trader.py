from retinue import Agent
from tools.market import quote
from tools.orders import place_order

trader = Agent(
    "trader",
    "Stock quotes, and orders to buy or sell",
    instructions=(
        "Place only the order that was asked for. If the stock or the number of shares is "
        "missing, ask."
    ),
    tools=[quote, place_order],
    approve=["place_order"],
    examples=[
        "Buy 10 shares of CIRQ",
        "Sell 25 ALDR at the market",
        "What is DUNE trading at?",
        "Get me a quote for Fjordline Shipping",
        "I want to purchase some Brickwater stock",
        "Place an order for 40 shares of Ember Biotech",
        "How much does one share of Alder Robotics cost today?",
        "Get rid of 30 of my BRKW shares",
        "Is FJRD up or down today?",
        "Pick up another 5 shares of Dunefield for me",
        "Current price of CIRQ, please",
        "Put in a sell order for 15 DUNE",
    ],
)
