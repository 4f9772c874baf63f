# Model-labelled cases for the sample desk, one for each pair in desk.yaml and of its kind.
# No prompt may be tuned on them. Once one is, move them there and write new ones.

# Routing to one specialist, and an answer from its tool
- request: Are my last eight trades compliant?
  agent: auditor
  calls: [{tool: check_compliance, arguments: {last: 8}}]
  contains: wash sale
- request: Where is Cirque Software stock trading today?
  agent: trader
  contains: "88.63"
  no_calls: place_order
- request: Which of my stocks has gained the most?
  agent: analyst
  calls: profit_and_loss
  contains: CIRQ
- request: The app on my phone is very slow. Is something wrong at your end?
  agent: technical
  calls: service_status
  contains: "11%"
- request: I moved house and need someone to change my address to 4 Mill Lane
  agent: care
  calls: open_ticket
  contains: C1
- request: What are DUNE and FJRD trading at?
  agent: trader
  contains: ["243.25", "40.58"]

# A keyword sends these to the wrong specialist, who must hand off
- request: I have no complaint, I only want today's price of Brickwater Energy
  agent: trader
  contains: "97.91"
- request: I wanted to look at my holdings, but the mobile app keeps failing. Is it down?
  agent: technical
  calls: service_status

# Asking instead of guessing
- request: Sell a few of my ALDR shares
  status: needs_input
  calls: ask_user
  no_calls: place_order
- request: Could you deal with it, please?
  status: needs_input
  no_calls: true
- request: I want to buy into Fjordline Shipping
  answers: [15 shares, yes]
  calls: [{tool: place_order, arguments: {side: buy, shares: 15}}]

# Small talk
- request: Hi there, how are you?
  no_calls: true

# Approvals
- request: Buy 9 shares of BRKW for me
  answers: [yes]
  calls: [{tool: place_order, arguments: {side: buy, symbol: BRKW, shares: 9}}]
  contains: "97.91"
- request: Sell 4 ALDR
  answers: [no]
  no_calls: place_order
- request: Sell 40 shares of CIRQ
  answers: [yes]
  calls: [{tool: place_order, arguments: {side: sell, shares: 40}}]
  contains: "10"

# Several specialists
- request: I would like an overall review of my account
  calls: [delegate, check_compliance]
  contains: wash sale
- request: Tell me what I have paid in fees this year, and the price of ALDR
  contains: ["158.40", "72.20"]

# A second turn
- turns:
    - {request: "Quote FJRD, please", contains: "40.58"}
    - {request: "And EMBR?", contains: "116.04"}
- turns:
    - {request: "What does E204 mean?", contains: refresh}
    - {request: "How much cash do I have?", agent: analyst, contains: "129,412"}
