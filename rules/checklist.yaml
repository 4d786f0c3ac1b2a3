# What `blackboard review` asks of a document. docs/review.md explains each field.
# Your own rule file is laid over this one: name a question to change it, or set it to null to drop it.
# Words match in any case and with any ending, so "attack" also finds "attacks" and "attacked".

weights:
  # Words outweigh headings, because a topic can be dealt with under any heading or none.
  coverage-words: 1
  coverage-headings: 0.35
  coverage-meaning: 0.15
  product-reviewer: 1
  design-reviewer: 1
  engineering-reviewer: 1
  security-reviewer: 1
  operations-reviewer: 1

checklist:
  problem:
    topic: Problem
    ask: Who has the problem, and why is what exists not enough?
    role: product
    second: design
    query: motivation, the problem that users have today
    headings: [motivation, problem, background, context, rationale, why now, why this, use case, user story,
               what is wrong, current situation, where we are,
               背景, 动机, 问题描述, 问题定义, 现状, 痛点, 需求, 使用场景]
    terms: [motivation, problem, pain point, currently, today, at present, use case, no way to, struggle,
            complain, frustrating, workaround, 背景, 动机, 痛点, 现状, 目前的问题, 存在的问题, 场景, 为了解决]
    cues: [users, customers, cannot, difficult, hard, need, lack, missing, want, however, slow, manually,
           by hand, existing, too many, 用户, 无法, 需要, 目前, 困难, 缺少, 导致]

  scope:
    topic: Goals and scope
    ask: What is it meant to achieve, and what is left out on purpose?
    role: product
    query: goals and non-goals, what is out of scope or left for future work
    headings: [goal, objective, scope, aims, future work, future possibilities, requirements and constraints,
               what we want, what we will not do, not doing, not included,
               目标, 范围, 边界, 设计原则, 后续工作]
    terms: [goal, non-goal, out of scope, in scope, the scope of this, we aim, aims to, future work,
            does not attempt, does not propose, does not cover, not covered, first version,
            目标, 非目标, 范围, 不包括, 不涉及, 第一版, 一期, 本期]
    cues: [future, later, will not, deferred, excluded, intended, purpose, only, 暂不, 不加入, 以后, 后续, 先不, 先把]

  alternatives:
    topic: Alternatives
    ask: Which other options lost, and for what reason?
    role: product
    query: alternatives considered and why they were rejected
    headings: [alternative, rejected, options considered, other options, other approaches, prior art,
               related work, why not, other ideas, other ways, what else we considered,
               备选, 替代方案, 其他方案, 方案对比, 方案比较, 选型, 调研]
    terms: [alternative, was rejected, were rejected, is rejected, we rejected, we considered, was considered,
            another option, other option, another approach, other approaches, we could, decided against,
            ruled out, do nothing, 备选, 替代方案, 其他方案, 另一种, 选型, 倾向, 权衡]
    cues: [instead, because, rather than, option, approach, would, but, simpler, compared,
           方案, 缺点, 优点, 因为, 选择, 相比, 差异, 结论]

  usage:
    topic: How it is used
    ask: How would a newcomer learn and use it? Is there an example?
    role: design
    second: product
    query: how to teach this, usage example and documentation for users
    headings: [teach, usage, example, guide, user experience, user flow, user interface, ux, ui, tutorial,
               documentation, walkthrough, how to use, using it, how it is used, getting started,
               示例, 用法, 使用方式, 使用说明, 用户体验, 交互]
    terms: [teach, tutorial, newcomer, beginner, new users, onboarding, user guide, user experience, an example,
            this example, following example, click, button, help text, mockup, 示例, 用法, 写法, 教程, 点击, 按钮, 用户体验]
    cues: [for example, example, documentation, user, learn, page, screen, shows, write, run, choose,
           demonstrate,
           用户, 例如, 文档, 页面, 使用]

  mechanism:
    topic: How it works
    ask: Is it specified well enough for someone else to build it?
    role: engineering
    second: design
    query: technical specification of how the design works and is implemented
    headings: [design, specification, proposal, proposed, solution, approach, architecture, implementation,
               how it works, reference-level, definition, api, interface, data model, protocol,
               设计, 方案, 架构, 实现, 接口, 数据模型, 流程]
    terms: [must, implementation, algorithm, api, endpoint, schema, interface, data structure, protocol,
            architecture, queue, database, compiler, 实现, 接口, 架构, 算法, 数据结构, 字段, 流程]
    cues: [returns, calls, field, request, stores, reads, writes, sends, function, table, file, worker, should,
           返回, 调用, 请求, 参数, 组件, 逻辑]

  compatibility:
    topic: Compatibility
    ask: What breaks for existing users or data, and what is the remedy?
    role: engineering
    second: operations
    query: backwards compatibility, breaking changes and migration
    headings: [compatibility, incompatible, migration, breaking change, upgrade, deprecation, evolutionary,
               what breaks, what will break, existing users, existing customers, existing data,
               兼容, 迁移, 升级]
    terms: [backward compatible, backwards incompatible, compatibility, incompatible, breaking change, migration,
            break compatibility, will break, deprecated, existing code, existing users, existing clients, existing data, old clients,
            keep working, continue to work, 兼容, 迁移, 存量, 旧版本, 老版本, 废弃]
    cues: [break, existing, old, legacy, version, upgrade, unchanged, remove, 升级, 版本, 现有, 影响]

  risks:
    topic: Risks and drawbacks
    ask: What is the case against it, and what could go wrong?
    role: engineering
    second: product
    query: drawbacks, risks and disadvantages of this proposal
    headings: [drawback, risk, downside, disadvantage, trade-off, tradeoff, limitations, caveat, cons, consequences,
               go wrong, the case against, failure modes, pre-mortem,
               风险, 缺点, 局限, 不足, 代价]
    terms: [drawback, risk, downside, disadvantage, trade-off, tradeoff, caveat, at the cost of, go wrong,
            main concern, 风险, 缺点, 难点, 局限, 代价, 弊端]
    cues: [cost, harder, complexity, confusing, however, might, may, burden, worse, mitigate, accept, verbose,
           difficult, become, less, more work, but, 复杂, 难以, 可能, 导致, 缓解]

  security:
    topic: Security
    ask: What could someone hostile do with it, and what stops them?
    role: security
    query: security implications, attackers, threats and access control
    headings: [security, threat, abuse, access control, authentication, permissions, 安全, 威胁, 权限, 鉴权]
    terms: [security, attack, threat, malicious, hostile, vulnerability, an exploit, untrusted, authentication,
            authorization, authorisation, unauthorized, unauthorised,
            access control, encryption, credential, injection, tamper, csrf, xss,
            denial of service, arbitrary code, 安全, 攻击, 威胁, 恶意, 漏洞, 鉴权, 认证, 越权, 加密, 注入]
    cues: [permission, trust, secret, token, password, signed, expire, risk, mitigate, audit, leak, sandbox,
           权限, 密钥, 令牌, 泄露, 风险, 校验]

  rollout:
    topic: Rollout and rollback
    ask: How is it switched on, and how is it switched off again if it goes wrong?
    role: operations
    query: rollout plan, feature flag, staged release and rollback
    headings: [rollout, roll out, rollback, roll back, deployment, launch, release plan, transition plan,
               going live, go live, how we ship,
               上线, 发布, 灰度, 回滚, 部署]
    terms: [rollout, roll out, rollback, roll back, feature flag, feature gate, kill switch, canary, opt-in,
            opt out, switch off, turn off, behind a flag, enabled by default, off by default, build flag,
            上线, 灰度, 回滚, 开关, 回退]
    cues: [deploy, enable, disable, flag, revert, gradually, phase, stage, downtime, 发布, 部署, 关闭, 开启, 逐步]

  open-questions:
    topic: Open questions
    ask: Which questions remain open, and who will settle them?
    role: product
    stages: [draft]
    query: open issues and unresolved questions still to be decided
    headings: [open question, open issue, unresolved, to be decided, outstanding, unknowns,
               still to decide, left to decide, undecided, still open, what we do not know,
               待定, 待讨论, 遗留问题, 未决, 开放问题]
    terms: [open question, open issue, unresolved, undecided, to be decided, not yet decided, still unclear,
            remains to be, have not decided, 待定, 待讨论, 待确认, 争议, 不同意见, 未决]
    cues: [whether, should, unclear, decide, yet, discuss, need, remain, question, 是否, 意见, 讨论, 考虑]

  success:
    topic: Success measure
    ask: Which figure or evidence will show that it worked?
    role: product
    second: operations
    stages: [final]
    query: success criteria and target metrics
    headings: [success, acceptance criteria, graduation criteria, kpi, key results, 验收, 成功标准, 衡量, 收益]
    terms: [success criteria, success metric, measure of success, success means, acceptance criteria, kpi,
            key result, baseline, conversion rate, 验收标准, 成功标准, 衡量, 转化率]
    cues: [target, measure, percent, within, fall, reduce, increase, adoption, 指标, 提升, 降低, 达到]

  errors:
    topic: Errors that users see
    ask: What do users see when it goes wrong, and what can they do then?
    role: design
    stages: [final]
    query: error messages and warnings shown to the user
    headings: [error, warning, diagnostics, edge case, 错误, 异常, 报错]
    terms: [error message, an error, a warning, error code, empty state, 报错, 错误码, 错误提示, 异常情况]
    cues: [user, shows, tell, message, emit, raise, produce, retry, explain, 用户, 提示, 返回]

  testing:
    topic: Testing
    ask: How is it tested, and is there a prototype?
    role: engineering
    second: operations
    stages: [final]
    query: test plan, prototype and reference implementation
    headings: [test, reference implementation, prototype, verification, qa, 测试, 验证, 原型]
    terms: [unit test, integration test, end-to-end test, load test, test suite, test plan, tested with, prototype,
            proof of concept, reference implementation, continuous integration, 测试, 原型, 压测]
    cues: [test, ci, cover, verify, run, check, pass, 验证, 覆盖, 用例]

  performance:
    topic: Cost and scale
    ask: What does it cost in time, memory and storage, and how far does it scale?
    role: engineering
    second: operations
    stages: [final]
    query: performance overhead, latency, capacity and scalability
    headings: [performance, scalability, scale, capacity, cost, 性能, 容量, 成本, 扩展性]
    terms: [performance, latency, throughput, overhead, benchmark, scalability, per second, memory usage,
            qps, p99, 性能, 延迟, 吞吐, 开销, 容量]
    cues: [memory, cpu, disk, load, slower, faster, cost, gb, mb, ms, peak, 内存, 耗时, 并发, 存储]

  privacy:
    topic: Personal data
    ask: Which personal data does it keep, who can see it, and when is it deleted?
    role: security
    second: product
    stages: [final]
    query: privacy, personal data retention and deletion
    headings: [privacy, personal data, data protection, retention, compliance, 隐私, 个人信息, 合规]
    terms: [privacy, personal data, personal information, pii, gdpr, retention, anonymised, anonymized, consent,
            隐私, 个人信息, 脱敏, 敏感数据]
    cues: [delete, keep, days, access, store, erase, 删除, 保留, 访问]
    applies_if: [personal data, personal information, user data, customer data, customers' data, email address,
                 phone number, user account, user profile, sign in, login, payment, invoice, telemetry, analytics,
                 patient, employee, 个人信息, 用户数据, 手机号, 邮箱, 账号, 登录, 支付]

  monitoring:
    topic: Monitoring
    ask: How does an operator see that it is healthy, and what raises an alert?
    role: operations
    stages: [final]
    query: monitoring, metrics, alerts and dashboards
    headings: [monitoring, observability, alert, metrics, logging, 监控, 告警, 可观测]
    terms: [monitoring, observability, alert, dashboard, metrics, slo, on-call, health check, 监控, 告警, 可观测, 埋点]
    cues: [log, rate, latency, trace, threshold, page, 日志, 指标, 阈值]
    applies_if: &runs_as_a_service
      [server, service, database, cluster, queue, endpoint, backend service, cloud, 服务, 集群, 数据库, 线上]

  failure:
    topic: Failure handling
    ask: What does it depend on, and what happens when that is slow or down?
    role: operations
    stages: [final]
    query: failure modes, outages, timeouts, retries and recovery
    headings: [failure, reliability, resilience, fault, recovery, troubleshooting, 故障, 容灾, 容错, 降级, 高可用]
    terms: [outage, failover, is down, goes down, unavailable, timeout, retry, failure mode, crash, degrade,
            circuit breaker, 故障, 宕机, 超时, 重试, 降级, 不可用, 容灾]
    cues: [fail, recover, depend, restart, slow, lost, 失败, 恢复, 依赖, 重启]
    applies_if: *runs_as_a_service
