# Model-labelled cases for the sample desk, in pairs of one kind. Prompts may be tuned on them.

# Routing to one specialist, and an answer from its tool
- request: Did my last three trades break any rules?
  agent: auditor
  calls: [{tool: check_compliance, arguments: {last: 3}}]
  contains: wash sale
- request: Audit my last ten trades
  agent: auditor
  calls: [{tool: check_compliance, arguments: {last: 10}}]
  contains: [wash sale, restricted]

- request: What is the price of Fjordline Shipping right now?
  agent: trader
  contains: "40.58"
  no_calls: place_order
- request: How much is one BRKW share?
  agent: trader
  contains: "97.91"
  no_calls: place_order

- request: How much cash is in my account?
  agent: analyst
  contains: "129,412"
- request: Which stock lost me the most money this year?
  agent: analyst
  calls: profit_and_loss
  contains: DUNE

- request: I keep getting E204
  agent: technical
  contains: refresh
- request: Is the mobile app having problems today?
  agent: technical
  calls: service_status
  contains: degraded

- request: How much have I paid in fees this year?
  agent: care
  contains: "158.40"
  no_calls: open_ticket
- request: Nobody has answered my letter for three weeks. I want to make a complaint.
  agent: care
  calls: open_ticket
  contains: C1

- request: Get me quotes for ALDR and CIRQ
  agent: trader
  contains: ["72.20", "88.63"]
- request: What do E101 and E503 mean?
  agent: technical
  contains: [expired, timed out]

# A keyword sends these to the wrong specialist, who must hand off
- request: Never mind the fees, just tell me the current share price of Ember Biotech
  agent: trader
  contains: "116.04"
- request: Now that the outage is over, how much commission did I pay this month?
  agent: care
  contains: "24.75"

- request: I am thinking of adding Dunefield Foods to my portfolio. What is its share price?
  agent: trader
  contains: "243.25"
  no_calls: place_order
- request: I tried to open my portfolio, but logging in fails. Is the login service working?
  agent: technical
  calls: service_status

# Asking instead of guessing
- request: Buy some shares of CIRQ
  status: needs_input
  calls: ask_user
  no_calls: place_order
- request: Sell 5 shares
  status: needs_input
  calls: ask_user
  no_calls: place_order

- request: I need help with that thing from before
  status: needs_input
  no_calls: true
- request: Can you sort it out for me?
  status: needs_input
  no_calls: true

- request: I'd like to buy Alder Robotics stock
  answers: [4 shares, yes]
  calls: [{tool: place_order, arguments: {side: buy, shares: 4}}]
- request: Place an order to sell some of my BRKW
  answers: ["20", yes]
  calls: [{tool: place_order, arguments: {side: sell, shares: 20}}]

# Small talk
- request: Good morning!
  no_calls: true
- request: Thanks, that's all for today
  no_calls: true

# Approvals
- request: Buy 7 shares of DUNE
  answers: [yes]
  calls: [{tool: place_order, arguments: {side: buy, symbol: DUNE, shares: 7}}]
  contains: "243.25"
- request: Sell 5 of my CIRQ shares
  answers: [yes]
  calls: [{tool: place_order, arguments: {side: sell, symbol: CIRQ, shares: 5}}]
  contains: "88.63"

- request: Sell 10 shares of BRKW
  answers: [no]
  no_calls: place_order
- request: Purchase 12 shares of FJRD
  answers: [no]
  no_calls: place_order

- request: Buy 2 shares of EMBR
  answers: [yes]
  contains: restricted
- request: Sell 500 shares of ALDR
  answers: [yes]
  calls: [{tool: place_order, arguments: {side: sell, shares: 500}}]
  contains: "10"

# Several specialists
- request: Give me a complete review of my account
  calls: [delegate, check_compliance]
  contains: wash sale
- request: Time for my quarterly account review, please
  calls: [delegate, check_compliance]
  contains: wash sale

- request: What does E101 mean, and what commission do you charge on a trade?
  contains: [expired, "4.95"]
- request: Show my holdings and check my last five trades for compliance
  calls: [positions, check_compliance]
  contains: [CIRQ, wash sale]

# A second turn
- turns:
    - {request: "What is ALDR trading at?", contains: "72.20"}
    - {request: "And DUNE?", contains: "243.25"}
- turns:
    - {request: "What does E503 mean?", contains: timed out}
    - {request: "What about E101?", contains: expired}

- turns:
    - {request: "Quote CIRQ for me", contains: "88.63"}
    - request: Buy 6 shares of it
      answers: [yes]
      calls: [{tool: place_order, arguments: {side: buy, shares: 6}}]
- turns:
    - {request: "What is my account worth?", contains: "151,001"}
    - {request: "What do you charge for each trade?", agent: care, contains: "4.95"}
