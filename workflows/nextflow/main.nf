// From counts to one model, its report, screens and comparisons. Settings: ../example.yaml.
// Inputs are staged under fixed names, so that no file name reaches a shell.

process PRIOR {
    publishDir path: { outdir }, mode: 'copy'

    input:
    path 'file?'
    val options
    val outdir

    output:
    path 'built_prior.tsv'

    script:
    """
    phoenix prior ${options} --threads ${task.cpus} -o built_prior.tsv
    """
}

// Bad input fails here, once, and not in every member's job.
process DESIGN {
    publishDir path: { outdir }, mode: 'copy'

    input:
    path 'expression'
    path 'file?'
    path 'prior.tsv'
    val options
    val outdir

    output:
    path 'design.tsv'

    script:
    """
    phoenix fit expression ${options} --dry-run --design design.tsv --threads ${task.cpus}
    """
}

process MEMBER {
    tag "${part}"
    // A container sees only the task's folder and its inputs.
    containerOptions { workflow.containerEngine in ['apptainer', 'singularity'] ? "--bind ${checkpoints}" : '' }

    input:
    val part
    path 'expression'
    path 'file?'
    path 'prior.tsv'
    path 'design.tsv'
    val members
    val options
    val checkpoints

    output:
    path "member_${part}.safetensors"

    script:
    """
    phoenix fit expression ${options} --member ${part}/${members} --checkpoint ${checkpoints}/member_${part}.checkpoint --threads ${task.cpus} -o member_${part}.safetensors
    """
}

process MODEL {
    publishDir path: { outdir }, mode: 'copy'

    input:
    path parts
    val outdir

    output:
    path 'model.safetensors', emit: model
    path 'metrics.json', emit: metrics

    script:
    """
    phoenix merge ${parts} --threads ${task.cpus} -o model.safetensors --metrics metrics.json
    """
}

process FINDINGS {
    publishDir path: { outdir }, mode: 'copy'

    input:
    path 'model.safetensors'
    path 'expression'
    path 'design.tsv'
    val outdir

    output:
    tuple path('network.tsv'), path('activity.tsv'), path('report.html')

    script:
    """
    phoenix extract-grn model.safetensors --threads ${task.cpus} -o network.tsv
    phoenix activity model.safetensors --threads ${task.cpus} -o activity.tsv
    phoenix report model.safetensors --expression expression --samples design.tsv --threads ${task.cpus} -o report.html
    """
}

process SHARD {
    tag "${condition} ${screen} ${part}"

    input:
    tuple val(condition), val(screen), val(command), val(part)
    path 'model.safetensors'
    val shards

    output:
    tuple val(condition), val(screen), path("${screen}_${part}.tsv")

    script:
    """
    phoenix ${command} model.safetensors --condition '${condition}' --shard ${part}/${shards} --threads ${task.cpus} -o ${screen}_${part}.tsv
    """
}

process SCREEN {
    tag "${condition} ${screen}"
    publishDir path: { "${outdir}/${condition}" }, mode: 'copy'

    input:
    tuple val(condition), val(screen), path(parts)
    val outdir

    output:
    tuple val(condition), val(screen), path("${screen}.tsv")

    script:
    """
    phoenix merge ${parts} --threads ${task.cpus} -o ${screen}.tsv
    """
}

process DIFFERENCES {
    tag "${condition}"
    publishDir path: { "${outdir}/${condition}" }, mode: 'copy'

    input:
    val condition
    path 'model.safetensors'
    val reference
    val outdir

    output:
    tuple val(condition), val('differences'), path('changed_genes.tsv'), emit: genes
    tuple path('differences.tsv'), path('changed_edges.tsv'), emit: others

    script:
    """
    phoenix diff-grn model.safetensors --target '${condition}' --reference '${reference}' --threads ${task.cpus} -o differences.tsv --genes changed_genes.tsv --edges changed_edges.tsv
    """
}

process PATHWAYS {
    tag "${condition} ${kind}"
    publishDir path: { "${outdir}/${condition}" }, mode: 'copy'

    input:
    tuple val(condition), val(kind), path(scores)
    path 'gene_sets.gmt'
    val outdir

    output:
    path "${kind}_pathways.tsv"

    script:
    """
    phoenix pathways ${scores} --gene-sets gene_sets.gmt --threads ${task.cpus} -o ${kind}_pathways.tsv
    """
}

def shellWord(word) {
    return "'" + word.toString().replace("'", "'\\''") + "'"
}

// The files that these options name, and the options as they read once those are staged as 'file?'.
def staged(given) {
    def fileOptions = ['--samples', '--prior', '--gene-map', '--regulators', '--keep-genes', '--genome', '--annotation', '--motifs', '--peaks', '--network']
    def words = given.collect { word -> word.toString() }.collectMany { word -> word.startsWith('--') ? word.split('=', 2).toList() : [word] }
    def places = (0..<words.size()).findAll { place -> place > 0 && words[place - 1] in fileOptions && file(words[place], glob: false).exists() }
    def options = (0..<words.size()).collect { place -> place in places ? "file${places.indexOf(place) + 1}" : shellWord(words[place]) }
    return [files: places.collect { place -> file(words[place], glob: false) }, options: options.join(' ')]
}

// Each option before each of its values. A setting may be null, one value or a list.
def optionWords(named) {
    return named.collectMany { option, values -> [values].flatten().findAll { value -> value }.collectMany { value -> [option, value] } }
}

workflow {
    def conditions = params.conditions.collect { name -> name.toString() }
    def reference = params.reference.toString()
    def members = params.members.toString().toInteger()
    def shards = params.shards.toString().toInteger()
    if (!conditions.contains(reference)) {
        error("The reference ${reference} is not among the conditions ${conditions}.")
    }
    if (!conditions.every { name -> name ==~ /\w[\w.+ -]*/ }) {
        error('Conditions name folders, so use only letters, digits, spaces and _.+-')
    }
    def builds = params.genome || params.networks
    def named = ['--samples': params.samples, '--prior': builds ? null : params.prior, '--gene-map': params.gene_map]
    def fit = staged(optionWords(named) + params.fit_options)
    def fitOptions = fit.options + (builds ? ' --prior prior.tsv' : '')
    def sources = ['--genome': params.genome, '--annotation': params.annotation, '--motifs': params.motifs, '--peaks': params.peaks, '--network': [params.prior, params.networks], '--gene-map': params.gene_map]
    def build = staged(optionWords(sources) + params.prior_options)
    def expression = file(params.expression, checkIfExists: true)
    def outdir = file(params.outdir).toUriString()
    // A retry gets a new task folder, so checkpoints live outside it.
    def checkpoints = file("${params.outdir}/checkpoints")
    checkpoints.mkdirs()

    def built = builds ? PRIOR(build.files, build.options, outdir) : []
    def design = DESIGN(expression, fit.files, built, fitOptions, outdir)
    MEMBER(channel.of(1..members), expression, fit.files, built, design, members, fitOptions, shellWord(checkpoints))
    MODEL(MEMBER.out.collect(), outdir)
    def model = MODEL.out.model
    FINDINGS(model, expression, design, outdir)

    def screens = channel.of(['knockouts', 'perturb'], ['influence', 'influence'])
    SHARD(channel.fromList(conditions).combine(screens).combine(channel.of(1..shards)), model, shards)
    SCREEN(SHARD.out.groupTuple(by: [0, 1], size: shards), outdir)
    DIFFERENCES(channel.fromList(conditions - [reference]), model, reference, outdir)
    def scores = SCREEN.out.filter { row -> row[1] == 'influence' }.mix(DIFFERENCES.out.genes)
    PATHWAYS(scores, file(params.gene_sets, checkIfExists: true), outdir)
}
