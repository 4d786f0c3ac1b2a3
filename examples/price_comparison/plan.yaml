goal: Compare the prices of a kettle and a toaster, and publish a report
steps:
  - {id: kettle, milestone: Gather, capability: web_search, input: {query: kettle}}
  - {id: toaster, milestone: Gather, capability: web_search, input: {query: toaster}}
  - {id: table, milestone: Compare, capability: data_analysis, needs: [kettle, toaster]}
  - {id: summary, milestone: Compare, capability: content_write, needs: [table]}
  - id: report
    milestone: Publish
    capability: report_merge
    needs: [summary, table]
    input: {title: Price comparison}
  # No risk is stated here. The tool declares one, and that is enough to make the step wait for a person.
  - {id: publish, milestone: Publish, capability: publish, needs: [report]}
