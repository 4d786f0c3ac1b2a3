# An example team. Everyone and everything here is made up.

people: [ana, bo]

agents:
  ux-research: {person: ana, can: [research], tokens: 48200}
  copywriter: {person: ana, can: [write], tokens: 12900}
  backend: {person: bo, can: [build], tokens: 91500}
  security: {person: bo, can: [audit], tokens: 36400}
  operations: {person: admin, can: [send_mail, plan], tokens: 20100}

rules: |
  # Example rules. Change a number, and replay it.
  weights:
    security: 0.35
    ux-research: 0.3
    backend: 0.25
    operations: 0.1

  thresholds:
    support: 0.6
    margin: 0.2

  models:
    available:
      example:
        model: "ollama:example"
        input_price: 3
        output_price: 15

document: |
  # Scheduled invoice exports

  An example design, for an imaginary billing product.

  ## Background

  Finance teams close their books once a month, and today they download up to forty files by hand to do it. In interviews, most bookkeepers said that they open the export in the second week of the month. Many are contractors with no account of their own.

  ## Design

  An owner chooses daily or monthly, and enters the addresses that should get the export. A worker reads the invoices from the read replica and streams them to object storage. The largest account has 2 million invoices, and its export takes about nine minutes.

  Files are kept for a year, so any earlier export can be sent again from the Billing page at no cost.

  ## Security

  An export holds a customer's whole billing history, so the main threat is a link that reaches the wrong person. Links are signed, but anyone who has one can use it.

  ## Rollout

  We start with the accounts that asked for it, behind a flag. Support has had 310 such requests this year. The replica has room for about 400 monthly exports in the first hour of a month.

  The old download button stays, and existing clients of the API are unchanged.

# An opinion is: answer, confidence, reason, quote. Whoever is left out of a later round stands by theirs.
session:
  id: open-decisions
  topic: Open decisions on invoice exports
  participants: [ana, bo]
  rounds: 2
  questions:
    - id: link-life
      text: How long should an export's download link keep working?
      options: [Two days, Two weeks]
      rounds:
        - security: [Two days, 0.9, "The link is the only credential, and it sits in a mailbox that we do not control. Every extra day is exposure.", "Links are signed, but anyone who has one can use it."]
          ux-research: [Two weeks, 0.85, "A two-day link will be dead before most bookkeepers click it, and they **cannot sign in** to get another.", "most bookkeepers said that they open the export in the second week of the month"]
          backend: [Two days, 0.55, "Short links cost us nothing, because the file stays.", "any earlier export can be sent again"]
        - backend: [Two weeks, 0.6, "Sending it again needs the owner, so each dead link would become a support request.", "Many are contractors with no account of their own."]
    - id: first-wave
      text: How many accounts should be in the first wave?
      numeric: true
      rounds:
        - ux-research: [310, 0.7, "Everyone who asked. Leaving some out would bring the same requests again.", "Support has had 310 such requests this year."]
          backend: [150, 0.8, "One large account can hold a worker for minutes, so leave the replica plenty of room.", "its export takes about nine minutes"]
          operations: [200, 0.65, "Half of what the replica can take, until we have seen one month's end.", "The replica has room for about 400 monthly exports"]
        - {}
    - id: old-button
      text: Should the old download button stay?
      options: [Keep it, Remove it]
      rounds:
        - ux-research: [Keep it, 0.9, "People use it for one-off checks.", "The old download button stays"]
          backend: [Keep it, 0.85, "It shares no code with the export.", "existing clients of the API are unchanged"]

task:
  goal: Announce scheduled exports to the accounts that asked for them
  steps:
    - {id: audience, capability: research, description: List the accounts that asked for exports}
    - {id: draft, capability: write, description: Write the announcement}
    - {id: check, capability: audit, needs: [draft], description: Check that it promises only what is built}
    - id: send
      capability: send_mail
      description: Mail the announcement
      needs: [audience, check]
      risk: commitment
      input: {to: 310 account owners, subject: "Your invoices, delivered every month", send_at: "Tuesday, 09:00"}
    - {id: flag, capability: build, needs: [send], description: Turn the feature on for them}
    - {id: replies, capability: research, needs: [send], description: Sum up the replies}

pauses: {send: 3, flag: 4, replies: 6}

results:
  audience: {accounts: 310, source: Support requests this year}
  draft: You can now have all of your invoices delivered as one file, daily or monthly.
  check: It promises nothing that is not built.
  plan:
    steps:
      - {id: look-into-it, capability: research, description: The example planner makes this plan for any goal}
      - {id: write-it-up, capability: write, needs: [look-into-it]}

# An idea is: author, text, critic, score, comment.
brainstorm:
  topic: How might we get a new account to its first export on day one?
  ideas:
    - [ux-research, Offer last month's export straight after a schedule is saved., bo, 5, It shows the value at once.]
    - [copywriter, Put a sample file in the welcome mail., ana, 3, A sample is not their own data.]
    - [bo, Ask for the bookkeeper's address during sign-up., security, 2, We would mail an address that nobody has confirmed.]

entries:
  - [ana, plans/launch, {date: 4 March, audience: Accounts that asked, formats: [CSV]}]
  - [backend, plans/launch, {date: 11 March, audience: Accounts that asked, formats: [CSV], note: A week later for a load test of the replica}]
  - [ux-research, research/interviews, {bookkeepers: 14, contractors: 9, open_it_in: The second week}]
  - [security, risks/links, {threat: A link reaches the wrong person, likelihood: medium}]

memories:
  - [ana, Bookkeepers ask for CSV with semicolons in Germany and France.]
  - [security, Signed links for receipts expire after seven days.]

message: {recipient: security, type: task_delegate, intent: Look over the export's storage policy}

# How much each agent's confidence was worth last quarter, from 0, nothing, to 1.
past:
  questions: 240
  skill: {security: 0.7, ux-research: 0.3, backend: 1, operations: 1}
