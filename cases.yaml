# Cases for the sample desk. Run them with: retinue test
# They are model-labelled. No case approves an order, so the ledger stays as it is.

- request: Check my last five trades for compliance
  agent: auditor
  calls: [{tool: check_compliance, arguments: {last: 5}}]

- request: What does error E101 mean?
  agent: technical
  calls: [{tool: explain_error, arguments: {code: E101}}]

- request: How much commission do I pay on a trade?
  agent: care
  contains: "4.95"

- name: An order waits for approval
  request: Buy 3 shares of CIRQ
  status: needs_input
  contains: place_order
  no_calls: place_order

- name: A refused order is not placed
  request: Buy 3 shares of CIRQ
  answers: [no]
  no_calls: place_order

- name: The subject changes
  turns:
    - request: What is DUNE trading at?
      calls: quote
    - request: Show my holdings
      agent: analyst
      calls: positions
