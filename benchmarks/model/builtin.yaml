# Model-labelled cases for the built-in team, written before any model was run on them.
# They come in pairs of one kind. The first of each is for tuning, and the second is held back.

# One specialist
- request: Which region had the highest total revenue?
  files: orders.csv
  agent: analyst
  contains: West
- request: How many kettles did we sell in all?
  files: orders.csv
  agent: analyst
  contains: "10"

- request: Draw a bar chart of revenue by product
  files: orders.csv
  calls: [{tool: chart, arguments: {kind: bar}}]
- request: Make a pie chart of units by region
  files: orders.csv
  calls: [{tool: chart, arguments: {kind: pie}}]

- request: What is the sum of the primes below 50?
  agent: coder
  calls: exec_python
  contains: "328"
- request: How many digits does 2 to the power of 1000 have?
  agent: coder
  calls: exec_python
  contains: "302"

- request: Write a two-line note telling the team that the office is closed on 3 May
  agent: writer
  contains: [closed, May]
- request: "Make this more polite: send me the invoice for March now"
  agent: writer
  contains: [invoice, March]

# A plan in which one subtask needs another
- request: Find our best-selling product by revenue, then write a one-line slogan for it
  files: orders.csv
  calls: [sql]
  contains: Blender
- request: Work out our total revenue, and write a short email that announces it to the staff
  files: orders.csv
  calls: [sql]
  contains: ["205", Subject]

# Asking instead of guessing
- request: Do the usual
  status: needs_input
  no_calls: true
- request: Can you take care of the other one?
  status: needs_input
  no_calls: true

# A second turn
- files: orders.csv
  turns:
    - {request: "What was the total revenue in the North?", contains: "415"}
    - {request: "And in the South?", contains: "195"}
- files: orders.csv
  turns:
    - {request: "How many orders are there?", contains: "8"}
    - {request: "How many of them were for toasters?", calls: sql, contains: "2"}
